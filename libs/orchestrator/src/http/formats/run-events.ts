import { clientView, runView } from '../client-view.js';
import type { Format } from '../deliver.js';
import { inspectorView } from '../inspector/event-details.js';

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
      const view =
        detail === 'inspector'
          ? inspectorView(event)
          : clientView(event, { expose: expose && !('id' in event && hidden.has(event.id)) });
      if (hidesSteps && 'run' in event) Object.assign(view!, { run: runView(event.run, expose, true) });
      return view ? [{ data: view, name: event.type, id: event.seq }] : [];
    },
    // `ended` holds the run's own failure, but not that the run could not be saved. A refusal is always an error.
    closing: (error) =>
      error && (!hasEnded || /^(?:store_|already_ran)/.test(error.code))
        ? [{ data: { type: 'error', error }, name: 'error' }]
        : [],
  };
}
