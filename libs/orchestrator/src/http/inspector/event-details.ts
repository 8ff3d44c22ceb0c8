import type { OpenAITool } from '../../model/model.js';
import { lastSentForms } from '../../model/sent-tools.js';
import { replyCallId } from '../../plan/compile/reply-graph.js';
import { PRIVATE, type RunEvent } from '../../run/state/events.js';
import { withoutOrigin } from '../../types/messages.js';
import { pick } from '../../util/json.js';
import type { InspectorDetails } from './inspector-types.js';

type Details = InspectorDetails[keyof InspectorDetails];

/** For the events of one stream, in order. */
export function detailsForInspector(): (event: RunEvent) => Details | undefined {
  let offered: readonly OpenAITool[] | undefined;
  return (event) => {
    switch (event.type) {
      case 'started':
        return { ...pick(event, ['input', 'plan', 'assistant', 'tenant']), ownerId: event.userId?.toString() };
      case 'asking':
        offered = event.tools;
        return {
          turn: event.turn,
          messages: event.messages.map(withoutOrigin),
          tools: offered.map((tool) => tool.function),
        };
      case 'replied': {
        const { message, turn } = event;
        const calls = event[PRIVATE] ?? message.tool_calls?.map((call) => call.function) ?? [];
        const written = Object.fromEntries(calls.map((call, index) => [replyCallId(turn, index), call.arguments]));
        return { message, written, tools: offered?.map((tool) => lastSentForms.get(tool) ?? tool.function) };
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
  };
}
