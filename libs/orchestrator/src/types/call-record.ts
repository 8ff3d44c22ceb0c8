import type { RunState } from '../run/state/state.js';
import type { Json, JsonObject } from '../util/json.js';
import type { Stops } from './lists.js';
import type { ApprovalWait, PlannedCall, Waiting } from './planned-call.js';
import type { AwaitedCall, Outcome, Verdict } from './run.js';

/** Two calls are the same if either of these is equal. */
export interface Fingerprints {
  /** Of the tool and its arguments as they were sent. */
  fingerprint?: string;
  /** The same, after the schema's defaults and transforms. */
  validatedFingerprint?: string;
}

export interface ResolvedCall extends Fingerprints {
  args: JsonObject;
  /** The arguments that went to the calls this one binds from. */
  lent?: JsonObject;
  /** What defaults and transforms made of `args`, if they changed any. Only for writes and calls that need approval. */
  validated?: JsonObject;
}

export const RESOLVED_FIELDS = ['args', 'lent', 'validated', 'fingerprint', 'validatedFingerprint'] as const;

/** What a call that parks must keep of how far it got. `isAhead` becomes `wasAskedAhead`. */
export type KeptWhileParked = Pick<CallRecord, 'key' | 'attempts' | 'fromFallback' | 'repeats'> & { isAhead?: true };

/** All that a run knows of one call. */
export interface CallRecord extends PlannedCall, Partial<ResolvedCall> {
  /** How many calls were planned before it. */
  position: number;
  /** The idempotency key, once the method has been entered. */
  key?: string;
  outcome?: Outcome;
  startedAt?: number;
  endedAt?: number;
  /** The list of a `forEach`, once it is known. */
  items?: Json[];
  /** It is a workflow's call, and its steps have been planned. */
  hasSteps?: true;
  isAtomic?: true;
  /** The run of a sub-assistant, once it has begun. */
  child?: RunState;
  /** The call that `repeatOf` names. */
  source?: CallRecord;
  /** The call that undoes this one. */
  undo?: CallRecord;
  /** The calls whose `parent` this is. */
  children?: CallRecord[];
  /** What `settle()` finds a deferred or an `unknown` call by. It is never in an event or a `Call`. */
  token?: string;
  /** Those that entered its method, if its tool has `reconcile` and processes can outlive their runs. */
  processes?: string[];
  /** How often its method was entered before it began to wait. */
  attempts?: number;
  /** Its arguments came from a fallback, which its late result must say too. */
  fromFallback?: true;
  waiting?: Waiting;
  /** Stays after it has been decided. */
  approval?: ApprovalWait;
  stops?: Stops;
  /** Its approval was asked for before its turn had come. */
  wasAskedAhead?: true;
  /** The key of the `unknown` write that it was to repeat when it asked for approval. */
  repeats?: string;
  decision?: Verdict;
  /** The names of the arguments that its approver changed. */
  edited?: string[];
  /** The model was told that it is `unknown`, and it has been settled since. */
  wasUnknown?: true;
  /** It was `unknown`, and its late outcome came before any later try of its workflow. So that may have to be undone. */
  startsUndo?: true;
  /** Where its outcome came from, if not from its method. */
  answeredBy?: AwaitedCall['on'];
}

/** A run's calls by id, in the order they were planned. */
export type CallRecords = ReadonlyMap<string, CallRecord>;

/** A child run's id, and the ids of its calls, begin with the id of the call that started it, and this. */
export const CHILD_MARK = '~';

/** Of a call's id: that of the call whose child run has it, if one does. */
export const threadOf = (id: string): string | undefined =>
  id.includes(CHILD_MARK) ? id.slice(0, id.lastIndexOf(CHILD_MARK)) : undefined;

/** It looks in child runs too. */
export function findCall(calls: CallRecords, id: string): CallRecord | undefined {
  const thread = calls.has(id) ? undefined : threadOf(id);
  return (thread === undefined ? calls : findCall(calls, thread)?.child?.calls)?.get(id);
}

/** These calls, and those of their child runs. */
export function withChildRuns(calls: CallRecords): CallRecords {
  let all: Map<string, CallRecord> | undefined;
  for (const { child } of calls.values())
    if (child) for (const [id, call] of withChildRuns(child.calls)) (all ??= new Map(calls)).set(id, call);
  return all ?? calls;
}

export const allCallsOf = ({ calls }: { calls: CallRecords }): CallRecord[] => [...withChildRuns(calls).values()];

export function callOf(calls: CallRecords, id: string): CallRecord {
  const call = findCall(calls, id);
  if (!call) throw new Error(`The run has no call ${id}.`);
  return call;
}

type Settled = { outcome?: Outcome };

export const gaveResult = ({ outcome }: Settled): boolean => outcome?.status === 'ok' || outcome?.status === 'fallback';
/** It succeeded, but some fields of its result failed, as they can in GraphQL. */
export const isPartial = ({ outcome }: Settled): boolean =>
  outcome?.status === 'ok' && !!outcome.error && outcome.result !== undefined;
export const isConditionFalse = ({ outcome }: Settled): boolean => outcome?.error?.code === 'condition_false';
export const isWaiting = ({ waiting, outcome }: CallRecord): boolean => !!waiting && !outcome;

export const hasExpired = ({ expiresAt = Infinity }: Pick<Waiting, 'expiresAt'>): boolean => expiresAt <= Date.now();

/** It was turned down before anything was tried, which says nothing against the other calls of its `forEach`. */
export const isTurnedDown = ({ outcome, decision }: CallRecord): boolean =>
  decision?.approve === false || outcome?.status === 'denied' || outcome?.refusedByPreview === true;

/** It is no call itself, and only sums up those that it gave rise to: a `forEach`, or a workflow. */
export const isGroup = ({ items, hasSteps }: CallRecord): boolean => !!(items ?? hasSteps);

/** The calls of a `forEach`, without their prerequisites. */
export function elementsOf({ children = [] }: CallRecord): CallRecord[] {
  return children.filter(({ element }) => element);
}

export const isUndone = ({ undo, source }: CallRecord): boolean =>
  source ? withChildren([source]).some(isUndone) : undo?.outcome?.status === 'ok';

/** It has run as a step of a workflow or an atomic plan, which may yet take it back. */
export const mayBeUndone = (call: CallRecord): boolean => !!call.key && !!(call.workflow ?? call.inAtomicPlan);

/** The steps that a workflow's author wrote, for one call of it. */
export function stepsOfWorkflow({ id, children = [] }: CallRecord): CallRecord[] {
  return children.filter(({ workflow, added, undoes }) => workflow === id && !added && !undoes);
}

/** These calls, each after all that it gave rise to. */
export function withChildren(calls: readonly CallRecord[], all: CallRecord[] = []): CallRecord[] {
  for (const call of calls) {
    if (call.children) withChildren(call.children, all);
    all.push(call);
  }
  return all;
}

/** Those that no other call gave rise to. */
export const topCalls = (records: CallRecords): CallRecord[] => [...records.values()].filter(({ parent }) => !parent);

/** The calls that these steps came to, without the workflows and `forEach`es that only sum others up. */
export const leavesOf = (steps: readonly CallRecord[]): CallRecord[] =>
  withChildren(steps).filter((call) => !isGroup(call));

/** In the order they were written, with each `forEach` replaced by its calls, and each call after those added for it. */
export const inWrittenOrder = (records: CallRecords): CallRecord[] =>
  withChildren(topCalls(records)).filter(({ items }) => !items);

/** From its parent up. */
export function ancestorsOf(call: CallRecord, records: CallRecords): CallRecord[] {
  const parent = call.parent === undefined ? undefined : callOf(records, call.parent);
  return parent ? [parent, ...ancestorsOf(parent, records)] : [];
}
