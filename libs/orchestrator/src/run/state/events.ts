import type { ModelCall, OpenAITool, ReasoningDelta, TextDelta, Withdrawal } from '../../model/model.js';
import { callOf } from '../../types/call-record.js';
import type { CallTrace, ModelTry } from '../../types/call-trace.js';
import { type AssistantMessage, type Message, type ToolMessage, toPublicMessage } from '../../types/messages.js';
import type { PlannedCall, Waiting } from '../../types/planned-call.js';
import type { AwaitedCall, CallError, Outcome, Run, RunUser, Usage, Verdict } from '../../types/run.js';
import { type Json, type JsonObject, pick } from '../../util/json.js';
import { type Fact, type Stamped, threadOfFact } from './facts.js';
import { childFor, type RunState } from './state.js';
import { toRun } from './view.js';

/** The key of what only the inspector may show. Neither JSON nor a caller's copy of the event has it. */
export const PRIVATE = Symbol('private');

type OfCall = { id: string; tool: string; args: JsonObject };

/** An event of the sub-assistant's run that the call with this id has started. */
type ChildEvent = { type: 'child_event'; id: string; event: RunEvent };

/** Something that changed the run. With a store it is saved, and `watch()` gives it again. */
type Change =
  | {
      type: 'started';
      input: Message[];
      plan?: Json;
      userId?: RunUser['id'];
      tenant?: string;
      assistant?: string;
      conversationId?: string;
      parent?: string;
    }
  | {
      type: 'replied';
      turn: number;
      message: AssistantMessage;
      usage?: Usage;
      truncated?: true;
      summary?: true;
      /** @internal */ [PRIVATE]?: ModelCall[];
    }
  | ({ type: 'call_planned' } & PlannedCall)
  | ({ type: 'call_parked' } & OfCall & Waiting)
  | ({ type: 'decided'; id: string } & Verdict)
  | ({ type: 'call_started'; key: string; /** Of a read that started early. */ startedAt?: number } & OfCall)
  | ({
      type: 'call_settled';
      outcome: Outcome;
      /** Of a read that ended early. */ endedAt?: number;
      answeredBy?: AwaitedCall['on'];
      /** @internal */
      [PRIVATE]?: CallTrace;
    } & OfCall)
  | { type: 'expanded'; id: string; items?: Json[]; dependsOn: string[]; layer: number }
  | { type: 'joined'; id: string; outcome: Omit<Outcome, 'result'> }
  | { type: 'answered'; turn: number; messages: ToolMessage[] }
  | { type: 'answer_refused'; correction: string }
  | { type: 'history_summarised'; text: string; usage?: Usage }
  | { type: 'intent_named'; tools: string[]; usage?: Usage }
  | { type: 'usage_added'; usage: Usage }
  | { type: 'message_added'; text: string }
  | { type: 'messages_shown' }
  | ChildEvent
  | { type: 'resumed' }
  | { type: 'paused'; run: Run }
  | ({ type: 'ended'; run: Run } & Pick<Run, 'status' | 'text' | 'output' | 'limit' | 'error'>);

/** What is worth showing while it happens, but changes nothing in the run. */
export type Notice =
  | { type: 'asking'; turn: number; messages: readonly Message[]; tools: readonly OpenAITool[] }
  | { type: 'writing_calls' }
  // Only the inspector gets it.
  | ({ type: 'model_tried' } & ModelTry)
  | ChildEvent
  | TextDelta
  | ReasoningDelta
  | Withdrawal
  | ({ type: 'early_start' } & OfCall)
  | { type: 'progress'; id: string; tool: string; data: Json }
  | { type: 'retrying'; id: string; tool: string; attempt: number; delayMs: number; error: CallError };

export type RunEvent = Stamped<
  (Change & { /** Its place in the run, from 1. */ seq: number }) | (Notice & { seq?: undefined })
>;

export type Listener = (event: RunEvent) => void;

/** The event for a fact that has just been applied. It shares its values with the run. */
export function eventFor(fact: Stamped<Fact>, state: RunState): RunEvent {
  return { ...changeFor(fact, state), runId: state.id, at: fact.at, seq: state.factCount };
}

/** The event as the run that it is of has it, however deep that is. */
export const innermost = (event: RunEvent): RunEvent => (event.type === 'child_event' ? innermost(event.event) : event);

function changeFor(fact: Stamped<Fact>, state: RunState): Change {
  const child = childFor(state, threadOfFact(fact));
  if (child) return { type: 'child_event', id: child.thread!, event: eventFor(fact, child) };
  switch (fact.type) {
    case 'started': {
      const { type, input, plan, userId, tenant, options } = fact;
      return {
        type,
        input,
        plan,
        userId,
        tenant,
        assistant: options.assistant,
        conversationId: options.conversationId,
        parent: fact.parent,
      };
    }
    case 'replied': {
      const { type, turn, message, usage, truncated, summary, written } = fact;
      return {
        type,
        turn,
        message: toPublicMessage(message) as AssistantMessage,
        usage,
        truncated,
        summary,
        [PRIVATE]: written,
      };
    }
    case 'call_parked':
      return { type: fact.type, id: fact.id, tool: fact.tool, args: fact.validated ?? fact.args, ...fact.waiting };
    case 'call_started':
      return pick(fact, ['type', 'id', 'tool', 'args', 'key', 'startedAt']);
    case 'call_settled': {
      const shown = pick(fact, ['type', 'id', 'tool', 'args', 'outcome', 'endedAt', 'answeredBy']);
      return fact.trace ? { ...shown, [PRIVATE]: fact.trace } : shown;
    }
    case 'workflow_started':
      return { type: 'expanded', ...pick(fact, ['id', 'dependsOn', 'layer']) };
    case 'history_summarised':
      return { type: fact.type, text: fact.text, usage: fact.usage };
    case 'intent_named':
      return pick(fact, ['type', 'tools', 'usage']);
    case 'decided':
      return { type: fact.type, id: fact.id, ...callOf(state.calls, fact.id).decision! };
    case 'message_added':
      return pick(fact, ['type', 'text']);
    case 'resumed':
      return { type: fact.type };
    case 'paused':
      return { type: fact.type, run: toRun(state) };
    case 'ended':
      return { type: fact.type, ...state.ending!, run: toRun(state) };
    default:
      return fact;
  }
}
