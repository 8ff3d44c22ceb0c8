import type { Json, JsonObject } from './json.js';
import type { AssistantMessage, Message, ToolMessage } from './messages.js';
import type { TextDelta } from './model.js';
import type { Call, CallError, Outcome, Run, RunUser, Usage } from './run.js';
import type { Effect } from './tool.js';

export const FACTS_VERSION = 1;

/** A call's place in the graph. */
export interface PlannedCall {
  id: string;
  turn: number;
  tool: string;
  effect: Effect;
  step?: string;
  providerCallId?: string;
  added?: true;
  /** A step that stands for one call for each element of a list. Once `expanded`, it is no call itself. */
  forEach?: true;
  element?: Call['element'];
  /** The step whose `when` or `forEach` gave rise to this call. */
  parent?: string;
  dependsOn: string[];
  layer: number;
}

export interface ResolvedCall {
  args: JsonObject;
  /** The arguments that went to the calls this one binds from. */
  lent?: JsonObject;
  /** Equal for writes that count as the same call. */
  fingerprint?: string;
}

type Ending = Pick<Run, 'status' | 'text' | 'limit' | 'error'>;

/** What happened in a run, as JSON. Folding the facts gives the run. */
export type Fact =
  | { type: 'started'; version: number; input: Message[]; userId?: RunUser['id'] }
  | { type: 'replied'; turn: number; message: AssistantMessage; usage?: Usage }
  | ({ type: 'call_planned' } & PlannedCall)
  | ({ type: 'call_started'; id: string; tool: string; key: string } & ResolvedCall)
  | ({ type: 'call_settled'; id: string; tool: string; outcome: Outcome } & ResolvedCall)
  | { type: 'expanded'; id: string; items?: Json[]; dependsOn: string[]; layer: number }
  | { type: 'joined'; id: string; outcome: Omit<Outcome, 'result'> }
  | { type: 'answered'; turn: number; messages: ToolMessage[] }
  | ({ type: 'ended'; usage?: Usage } & Ending);

/** What is worth showing while it happens, but changes nothing in the run. */
export type Notice =
  | TextDelta
  | { type: 'early_start'; id: string; tool: string; args: JsonObject }
  | { type: 'progress'; id: string; tool: string; data: Json }
  | { type: 'retrying'; id: string; tool: string; attempt: number; delayMs: number; error: CallError };

export type Stamped<T> = T & { runId: string; /** Epoch milliseconds. */ at: number };

export type RunEvent = Stamped<
  Exclude<Fact, { type: 'ended' }> | (Extract<Fact, { type: 'ended' }> & { run: Run }) | Notice
>;
