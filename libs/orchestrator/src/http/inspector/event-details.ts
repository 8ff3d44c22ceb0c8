import { replyCallId } from '../../plan/compile/reply-graph.js';
import { PRIVATE, type RunEvent } from '../../run/state/events.js';
import { pick } from '../../util/json.js';
import { clientView } from '../client-view.js';
import type { InspectorDetails } from './inspector-types.js';
type Details = InspectorDetails[keyof InspectorDetails];

/** An event as the inspector gets it, with more than any other client does. `thread` is set for a child run's. */
export function inspectorView(event: RunEvent, thread?: string): object | undefined {
  const { type, at } = event;
  if (type === 'child_event') {
    const inner = inspectorView(event.event, event.id);
    return inner && { type, at, id: event.id, event: inner };
  }
  const [view, details] = [clientView(event, { expose: true }), detailsOf(event, thread)];
  return (view ?? details) && { type, at, ...view, ...details };
}

function detailsOf(event: RunEvent, thread?: string): Details | undefined {
  switch (event.type) {
    case 'started':
      return { ...pick(event, ['input', 'plan', 'assistant', 'tenant']), ownerId: event.userId?.toString() };
    case 'asking':
      return { turn: event.turn };
    case 'model_tried':
      return 'body' in event ? pick(event, ['model', 'body']) : pick(event, ['error']);
    case 'replied': {
      const { message, turn } = event;
      const calls = event[PRIVATE] ?? message.tool_calls?.map((call) => call.function) ?? [];
      return {
        message,
        written: Object.fromEntries(calls.map((call, index) => [replyCallId(turn, index, thread), call.arguments])),
      };
    }
    case 'answered':
      return { messages: event.messages };
    case 'call_planned':
      return { effect: event.effect };
    case 'call_settled':
      return { args: event.args, trace: event[PRIVATE] };
    case 'ended':
      return { error: event.error };
    default:
      return undefined;
  }
}
