import { createHash } from 'node:crypto';
import type { CallRecord, CallRecords } from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
import { CallFailure } from '../core/errors.js';
import { canonicalJson, filterKeys, type JsonObject } from '../core/json.js';
import type { Outcome } from '../core/run.js';
import type { Tool } from '../tools/tool.js';
import type { Stage } from './call-in-flight.js';
import { INTERRUPTED, refused, wasInterrupted } from './outcome.js';

/** Lent arguments stand in for the values bound from them, which a fresh read may give differently. */
export function fingerprintOf(tool: Tool, args: JsonObject, lent: JsonObject | undefined): string {
  const fromLenders = tool.links.flatMap(({ lends, bindings }) => (lends ? bindings.map((one) => one.parameter) : []));
  const own = filterKeys(args, (name) => !fromLenders.includes(name));
  return createHash('sha256')
    .update(canonicalJson([tool.spec.name, own, lent ?? {}]))
    .digest('base64url');
}

/** A write that ended as `unknown`, and has had no result since. */
export interface UnknownWrite {
  fingerprint: string;
  key: string;
}

export type Ruling =
  /** With `earlierKey`, it is another try of a write that may have taken effect. */
  | { action: 'run'; earlierKey?: string }
  /** Nothing runs, and the call has the outcome of an earlier one. */
  | { action: 'replay'; outcome: Outcome }
  | { action: 'refuse'; reason: CallFailure }
  /** Only a person can say whether it should run again. */
  | { action: 'ask' };

const MAY_HAVE_HAPPENED = new CallFailure(
  'repeat_refused',
  'Not run: the same call may already have taken effect. Check with a read, or tell the user.',
);

export const consultLedger: Stage = ({ spec, approval }, next) => {
  if (!EFFECTS[spec.effect].isWrite && !approval) return next;
  return (call) => {
    const ruling = call.scope.judge(call.record, call.resolved.fingerprint!);
    if (ruling.action === 'replay') return Promise.resolve(ruling.outcome);
    if (ruling.action === 'refuse') return Promise.resolve(refused(ruling.reason));
    if (ruling.action === 'ask') call.mayRepeat = true;
    else call.earlierKey = ruling.earlierKey;
    return next(call);
  };
};

/** What the earlier calls of a run and of its conversation mean for the calls of one turn. It does no I/O. */
export class Ledger {
  /** Each of these is by fingerprint. */
  private readonly done = new Map<string, CallRecord[]>();
  private readonly denied = new Map<string, Outcome>();
  private readonly unknownKeys = new Map<string, Set<string>>();
  private readonly unknownInEarlierRuns = new Map<string, { key: string; isKeyTaken: boolean }>();

  constructor(
    records: CallRecords,
    readonly turn: number,
    earlierRuns: readonly UnknownWrite[] = [],
  ) {
    const calls = [...records.values()].filter(({ fingerprint }) => fingerprint !== undefined);
    const earlier = calls.filter((call) => call.turn < turn);
    for (const { fingerprint, outcome } of earlier)
      if (outcome?.status === 'denied') this.denied.set(fingerprint!, outcome);
    const writes = earlier.filter(({ effect }) => EFFECTS[effect].isWrite);
    for (const ofTurn of Map.groupBy(writes, (call) => call.turn).values()) this.addTurn(ofTurn);

    const keys = new Set(calls.map(({ key }) => key));
    for (const { fingerprint, key } of earlierRuns)
      this.unknownInEarlierRuns.set(fingerprint, { key, isKeyTaken: keys.has(key) });

    // In a resumed turn, calls that have already been judged have used up what they were given.
    for (const { fingerprint = '', key = '', outcome } of calls.filter((call) => call.turn === turn)) {
      if (outcome?.repeatOf) this.done.get(fingerprint)?.shift();
      this.unknownKeys.get(fingerprint)?.delete(key);
    }
  }

  /** Ask once for each call: an earlier result, or an earlier key, serves only one call of a reply. */
  judge(call: CallRecord, fingerprint: string): Ruling {
    const { isRepeatable } = EFFECTS[call.effect];
    if (wasInterrupted(call))
      return isRepeatable ? { action: 'run', earlierKey: call.key } : { action: 'refuse', reason: INTERRUPTED };

    const denial = this.denied.get(fingerprint);
    if (denial) return { action: 'replay', outcome: denial };

    const [unknownKey] = this.unknownKeys.get(fingerprint) ?? [];
    if (unknownKey !== undefined) {
      if (!isRepeatable) return { action: 'refuse', reason: MAY_HAVE_HAPPENED };
      this.unknownKeys.get(fingerprint)!.delete(unknownKey);
      return { action: 'run', earlierKey: unknownKey };
    }

    // An approved call must run. It would not have been parked if an earlier result could answer it.
    const done = call.decision ? undefined : this.done.get(fingerprint)?.shift();
    if (done?.outcome)
      return {
        action: 'replay',
        outcome: { ...done.outcome, attempts: 0, repeatOf: done.outcome.repeatOf ?? done.id },
      };

    const old = this.unknownInEarlierRuns.get(fingerprint);
    if (old && !isRepeatable) return { action: 'ask' };
    if (!old || old.isKeyTaken) return { action: 'run' };
    old.isKeyTaken = true;
    return { action: 'run', earlierKey: old.key };
  }

  /** How many equal calls in one reply would be answered from earlier ones. */
  timesDone(fingerprint: string): number {
    return this.done.get(fingerprint)?.length ?? 0;
  }

  private addTurn(writes: CallRecord[]): void {
    for (const { fingerprint = '', key, outcome } of writes) {
      if (key === undefined) continue;
      if (outcome?.status === 'ok') this.unknownKeys.get(fingerprint)?.delete(key);
      if (outcome?.status === 'unknown')
        this.unknownKeys.set(fingerprint, (this.unknownKeys.get(fingerprint) ?? new Set<string>()).add(key));
    }

    const succeeded = writes.filter(({ outcome }) => outcome?.status === 'ok');
    const tookEffect = succeeded.filter(({ outcome }) => !outcome?.repeatOf);
    const [first] = tookEffect;
    if (!first) return;
    // After a different write, the same call may mean something new: on, off, on. So only this turn's stay done.
    const onlyOneKind = tookEffect.every(({ fingerprint }) => fingerprint === first.fingerprint);
    const kept = onlyOneKind ? [...(this.done.get(first.fingerprint!) ?? []), ...tookEffect] : undefined;
    this.done.clear();
    for (const [fingerprint, calls] of Map.groupBy(succeeded, (call) => call.fingerprint!))
      this.done.set(fingerprint, calls);
    if (kept) this.done.set(first.fingerprint!, kept);
  }
}

/** The writes of a conversation that are still `unknown` after one more run. */
export function unknownWritesAfter(calls: CallRecords, earlier: readonly UnknownWrite[]): UnknownWrite[] {
  const writes = new Map(earlier.map((write) => [write.fingerprint, write]));
  for (const { fingerprint, key, outcome } of calls.values()) {
    if (fingerprint === undefined || key === undefined) continue;
    if (outcome?.status === 'unknown') writes.set(fingerprint, { fingerprint, key });
    const write = writes.get(fingerprint);
    // An equal call that is `ok` settles a write if it was sent to repeat it: with its key, or with a person's approval
    // in a later run. An equal call with another key in the same run was a second write.
    if (write && outcome?.status === 'ok' && (write.key === key || earlier.includes(write))) writes.delete(fingerprint);
  }
  return [...writes.values()];
}
