import type { Effect } from './effects.js';
import type { Json, JsonObject } from './json.js';
import type { Approval, Call, Outcome, Verdict } from './run.js';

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

/** Why a call has no outcome yet, although nothing is running for it. */
export type Waiting = { on: 'approval' } & Omit<Approval, 'callId' | 'tool' | 'args'>;

/** All that a run knows of one call. */
export interface CallRecord extends PlannedCall, Partial<ResolvedCall> {
  /** The idempotency key, once the method has been entered. */
  key?: string;
  outcome?: Outcome;
  startedAt?: number;
  endedAt?: number;
  /** The list of a `forEach`, once it is known. */
  items?: Json[];
  /** The calls whose `parent` this is. */
  children?: CallRecord[];
  /** Stays after the wait has ended. */
  waiting?: Waiting;
  decision?: Verdict;
}

/** A run's calls by id, in the order they were planned. */
export type CallRecords = ReadonlyMap<string, CallRecord>;

export function callOf(calls: CallRecords, id: string): CallRecord {
  const call = calls.get(id);
  if (!call) throw new Error(`The run has no call ${id}.`);
  return call;
}

type Settled = { outcome?: Outcome };

export const gaveResult = ({ outcome }: Settled): boolean => outcome?.status === 'ok' || outcome?.status === 'fallback';
export const isConditionFalse = ({ outcome }: Settled): boolean => outcome?.error?.code === 'condition_false';
export const isWaiting = ({ waiting, decision, outcome }: CallRecord): boolean => !!waiting && !decision && !outcome;

/** The calls of a `forEach`, without their prerequisites. */
export function elementsOf({ children = [] }: CallRecord): CallRecord[] {
  return children.filter(({ element }) => element);
}
