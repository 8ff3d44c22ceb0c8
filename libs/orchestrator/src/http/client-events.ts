import type { PlannedCall, Waiting } from '../types/planned-call.js';
import type { AwaitedCall, Call, CallError, Outcome, Run, RunStatus, Usage, Verdict } from '../types/run.js';
import type { Json, JsonObject } from '../util/json.js';

// What clients are sent. A field that is optional here and not on the server is there only with `expose`.

export type ClientCallError = Pick<CallError, 'code'> & Partial<CallError>;

export interface ClientOutcome extends Pick<Outcome, 'status' | 'attempts' | 'result'> {
  error?: ClientCallError;
}

export interface ClientRun extends Omit<Run, 'calls' | 'waiting' | 'messages' | 'turns'> {
  waiting: (Omit<AwaitedCall, 'args'> & { args?: JsonObject })[];
  calls: (ClientOutcome & Omit<Call, keyof Outcome | 'args'> & { args?: JsonObject })[];
}

type OfCall = { id: string; tool: string };

export type ClientChange =
  | { type: 'started' | 'resumed' | 'writing_calls' | 'text_withdrawn' }
  | { type: 'text_delta' | 'reasoning_delta' | 'message_added'; text: string }
  | { type: 'child_event'; id: string; event: ClientEvent }
  | { type: 'replied'; turn: number; text: string; usage?: Usage }
  | ({ type: 'call_planned' } & Omit<
      PlannedCall,
      | 'effect'
      | 'plan'
      | 'claimsToRead'
      | 'repeatable'
      | 'deferred'
      | 'show'
      | 'inAtomicPlan'
      | 'bound'
      | 'content'
      | 'providerCallId'
      | 'parent'
    >)
  | { type: 'expanded'; id: string; elements?: number; dependsOn: string[] }
  | { type: 'joined'; id: string; outcome: ClientOutcome }
  | ({ type: 'early_start'; args?: JsonObject } & OfCall)
  | ({ type: 'call_started'; args?: JsonObject; startedAt?: number } & OfCall)
  | ({ type: 'progress'; data?: Json } & OfCall)
  | ({ type: 'retrying'; attempt: number; delayMs: number; error?: ClientCallError } & OfCall)
  | ({ type: 'call_settled'; outcome: ClientOutcome; endedAt?: number } & OfCall)
  | ({ type: 'call_parked'; args?: JsonObject } & OfCall & Waiting)
  | ({ type: 'decided'; id: string } & Verdict)
  | { type: 'paused' | 'ended'; status: RunStatus; run: ClientRun };

export type ClientEvent = ClientChange & { runId: string; /** Epoch milliseconds. */ at: number };
