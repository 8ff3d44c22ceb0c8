import { createHash } from 'node:crypto';
import { canonicalJson, filterKeys, type JsonObject } from '../core/json.js';
import type { CallState } from '../run/state.js';
import type { LinkedTool } from '../tools/depends-on.js';

/** Lent arguments stand in for the values bound from them, which a fresh read may give differently. */
export function fingerprintOf(tool: LinkedTool, args: JsonObject, lent: JsonObject | undefined): string {
  const fromLenders = tool.links.flatMap(({ lends, bindings }) => (lends ? bindings.map((one) => one.parameter) : []));
  const own = filterKeys(args, (name) => !fromLenders.includes(name));
  return createHash('sha256')
    .update(canonicalJson([tool.spec.name, own, lent ?? {}]))
    .digest('base64url');
}

/** What the writes of earlier turns mean for the writes of one reply. */
export class Repeats {
  private readonly done = new Map<string, CallState[]>();
  private readonly mayHaveWritten = new Map<string, Map<string, CallState>>();
  private readonly denied = new Map<string, CallState>();

  constructor(calls: Iterable<CallState>, turn: number) {
    const known = [...calls].filter((call) => call.fingerprint !== undefined);
    const earlier = known.filter((call) => call.turn < turn);
    for (const call of earlier) if (call.outcome?.status === 'denied') this.denied.set(call.fingerprint!, call);
    const writes = earlier.filter(({ effect }) => effect !== 'read');
    for (const ofTurn of Map.groupBy(writes, (call) => call.turn).values()) this.fold(ofTurn);

    // In a resumed turn, some earlier calls have been used up already.
    for (const { fingerprint = '', key = '', outcome } of known.filter((call) => call.turn === turn)) {
      if (outcome?.repeatOf) this.takeDone(fingerprint);
      this.mayHaveWritten.get(fingerprint)?.delete(key);
    }
  }

  denialOf(fingerprint: string): CallState | undefined {
    return this.denied.get(fingerprint);
  }

  /** The earlier call that ended as `unknown`. With `take`, it stands for only one call of this reply. */
  doubtAbout(fingerprint: string, take: boolean): CallState | undefined {
    const doubts = this.mayHaveWritten.get(fingerprint);
    const [earlier] = doubts?.values() ?? [];
    if (earlier && take) doubts?.delete(earlier.key!);
    return earlier;
  }

  /** The earlier call whose result answers this one. Each answers one repeat in a reply. */
  takeDone(fingerprint: string): CallState | undefined {
    return this.done.get(fingerprint)?.shift();
  }

  timesDone(fingerprint: string): number {
    return this.done.get(fingerprint)?.length ?? 0;
  }

  private fold(writes: CallState[]): void {
    for (const call of writes) {
      const { fingerprint = '', key, outcome } = call;
      if (key === undefined) continue;
      if (outcome?.status === 'ok') this.mayHaveWritten.get(fingerprint)?.delete(key);
      if (outcome?.status !== 'unknown') continue;
      this.mayHaveWritten.set(
        fingerprint,
        (this.mayHaveWritten.get(fingerprint) ?? new Map<string, CallState>()).set(key, call),
      );
    }

    const succeeded = writes.filter(({ outcome }) => outcome?.status === 'ok');
    const tookEffect = succeeded.filter(({ outcome }) => !outcome?.repeatOf);
    const [first] = tookEffect;
    if (!first) return;
    // After a different write, the same call may mean something new: on, off, on. A repeat in this turn stays done.
    const onlyOneKind = tookEffect.every(({ fingerprint }) => fingerprint === first.fingerprint);
    const kept = onlyOneKind ? [...(this.done.get(first.fingerprint!) ?? []), ...tookEffect] : undefined;
    this.done.clear();
    for (const [fingerprint, calls] of Map.groupBy(succeeded, (call) => call.fingerprint!))
      this.done.set(fingerprint, calls);
    if (kept) this.done.set(first.fingerprint!, kept);
  }
}
