import { withoutOrigin } from '../../core/messages.js';
import type { RunEvent } from '../../run/events.js';
import type { InspectorDetails } from '../client-events.js';
import { clientView, runView } from '../client-view.js';
import type { Format } from '../deliver.js';

/** `own calls` is for a client that calls tools itself, and `inspector` adds what was sent to the model. */
export type Detail = 'public' | 'own calls' | 'exposed' | 'inspector';

/** The library's own format: the run as JSON, or its events. */
export function runFormat(detail: Detail, isStreamed: boolean): Format {
  const expose = detail !== 'public';
  const hidesSteps = detail === 'own calls';
  const hidden = new Set<string>();
  let hasEnded = false;
  return {
    whole: isStreamed ? undefined : (run) => runView(run, expose, hidesSteps),
    frames(event) {
      hasEnded ||= event.type === 'ended';
      if (hidesSteps && event.type === 'call_planned' && event.workflow) hidden.add(event.id);
      const view = clientView(event, { expose: expose && !('id' in event && hidden.has(event.id)) });
      if (hidesSteps && 'run' in event) Object.assign(view!, { run: runView(event.run, expose, true) });
      const inside = detail === 'inspector' ? insideOf(event) : undefined;
      return view || inside
        ? [{ data: { type: event.type, at: event.at, ...view, ...inside }, name: event.type, id: event.seq }]
        : [];
    },
    // `ended` holds the run's own failure, but not that the run could not be saved.
    closing: (error) =>
      error && (!hasEnded || error.code.startsWith('store_'))
        ? [{ data: { type: 'error', error }, name: 'error' }]
        : [],
  };
}

function insideOf(event: RunEvent): InspectorDetails[keyof InspectorDetails] | undefined {
  if (event.type === 'started') return { input: event.input, plan: event.plan };
  if (event.type === 'asking')
    return { turn: event.turn, messages: event.messages.map(withoutOrigin), tools: event.tools };
  if (event.type === 'replied') return { message: event.message };
  if (event.type === 'answered') return { messages: event.messages };
  if (event.type === 'call_planned') return { effect: event.effect };
  if (event.type === 'call_settled') return { args: event.args };
  return event.type === 'ended' ? { error: event.error } : undefined;
}
