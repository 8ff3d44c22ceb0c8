import type { CallNotice } from '../call/call-in-flight.js';
import type { PlannedCall, ResolvedCall } from '../core/call-record.js';
import type { Json, JsonObject } from '../core/json.js';
import type { AssistantMessage, Message, ToolMessage } from '../core/messages.js';
import type { Approval, Limits, Outcome, Run, RunUser, Usage, Verdict } from '../core/run.js';
import type { ModelCall, ModelOptions, OpenAITool, ReasoningDelta, TextDelta, Withdrawal } from '../model/model.js';
import type { JsonSchema } from '../schema/validator.js';

export const FACTS_VERSION = 1;

export type Ending = Pick<Run, 'status' | 'text' | 'output' | 'limit' | 'error'> & { usage?: Usage };

/** What a run needs to go on in another process. It holds no credential. */
export interface SavedOptions {
  system?: string;
  tools?: readonly string[];
  groups?: readonly string[];
  /** `null` is no limit. */
  limits: Record<keyof Limits, number | null>;
  plans: boolean;
  /** `unsaved` is a model of the run's own that has a key or code in it. */
  model?: Partial<ModelOptions> | 'unsaved';
  conversationId?: string;
  output?: JsonSchema;
}

export interface Started {
  type: 'started';
  version: number;
  input: Message[];
  /** What `runPlan()` was given. */
  plan?: Json;
  userId?: RunUser['id'];
  options: SavedOptions;
}

export interface Replied {
  type: 'replied';
  turn: number;
  message: AssistantMessage;
  /** The calls as the model wrote them, if the message had to change any. */
  written?: ModelCall[];
  truncated?: true;
  /** The summary at `maxTurns`. It is no turn, and its calls do not run. */
  summary?: true;
  usage?: Usage;
}

/** What happened in a run, as JSON. Folding the facts gives the run. Stores keep these, so a change needs a new version. */
export type Fact =
  | Started
  | Replied
  | { type: 'resumed' }
  | ({ type: 'call_parked'; id: string } & ResolvedCall & Omit<Approval, 'callId'>)
  | ({ type: 'decided'; id: string } & Verdict)
  | { type: 'paused'; /** Stand in for the answers that are still to come. */ messages: ToolMessage[] }
  | ({ type: 'call_planned' } & PlannedCall)
  // A read that started early has times of its own, which are before those of its facts.
  | ({ type: 'call_started'; id: string; tool: string; key: string; startedAt?: number } & ResolvedCall)
  | ({ type: 'call_settled'; id: string; tool: string; outcome: Outcome; endedAt?: number } & ResolvedCall)
  | { type: 'expanded'; id: string; items?: Json[]; dependsOn: string[]; layer: number }
  | { type: 'joined'; id: string; outcome: Omit<Outcome, 'result'> }
  | { type: 'answered'; turn: number; messages: ToolMessage[] }
  | { type: 'answer_refused'; correction: string }
  | ({ type: 'ended' } & Ending);

/** What is worth showing while it happens, but changes nothing in the run. */
export type Notice =
  | { type: 'asking'; turn: number; messages: readonly Message[]; tools: readonly OpenAITool[] }
  | { type: 'writing_calls' }
  | TextDelta
  | ReasoningDelta
  | Withdrawal
  | { type: 'early_start'; id: string; tool: string; args: JsonObject }
  | CallNotice;

export type Stamped<T> = T & { runId: string; /** Epoch milliseconds. */ at: number };

/** Changes the fact itself: facts have too many shapes for a copy to be cheap. */
export function stamp(fact: Fact, runId: string, at: number): Stamped<Fact> {
  const stamped = fact as Stamped<Fact>;
  stamped.runId = runId;
  stamped.at = at;
  return stamped;
}

type Last = Extract<Fact, { type: 'ended' | 'paused' }>;

export type RunEvent = Stamped<
  | ((Exclude<Fact, Last> | (Last & { run: Run })) & { /** The fact's place in its run, from 1. */ seq: number })
  | (Notice & { seq?: undefined })
>;
