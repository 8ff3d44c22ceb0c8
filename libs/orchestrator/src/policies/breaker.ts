import { CallFailure } from '../types/errors.js';
import { digestOf } from '../util/portable-names.js';
import { setMostRecent } from '../util/recent.js';
import { laneOf, type PolicyStage } from './attempt.js';
import { isOutage } from './classify-error.js';
import type { BreakerSettings } from './options.js';
import type { Policy } from './policy.js';
import { behindHungAttempts } from './pool.js';

export type BreakerState = 'closed' | 'open' | 'half_open' | 'per_key' | 'off';

export interface SharedBreakers {
  open(name: string, forMs: number): void;
  /** Epoch milliseconds, or 0 if no other instance has opened it. */
  openUntil(name: string): number;
}

/** `ignored` is an attempt that says nothing about the service's health. */
type AttemptHealth = 'success' | 'failure' | 'ignored';

interface Attempted {
  user: string;
  hasFailed: boolean;
}

/** `lastProber` made the last probe that failed. */
type Open = { name: 'open'; until: number; probing: boolean; lastProber?: string };
/** `blamed` is the user for whom it was last opened alone, if no attempt has succeeded since. */
type Closed = { name: 'closed'; recent: Attempted[]; blamed?: string };
type Circuit = Closed | Open;

// Keys can come from a model's arguments, so the least recently used are forgotten.
const MOST_KEYS = 10_000;
/** Beside more than this many of one user's, a single failure of another's is no sign that the tool is down. */
const FEW_FAILURES = 3;

export const withBreaker: PolicyStage = ({ policy: { breaker, maxWaitMs } }, next) => {
  if (!breaker) return next;
  const { key } = breaker.settings;
  return async (call) => {
    const report = breaker.admit(key ? await laneOf(call, key, maxWaitMs) : '', call.userKey);
    try {
      const value = await next(call);
      report('success');
      return value;
    } catch (error) {
      report(isOutage(error) || behindHungAttempts.has(error as object) ? 'failure' : 'ignored');
      throw error;
    }
  };
};

export const breakerStateOf = ({ policy }: { policy: Policy }): BreakerState => policy.breaker?.state() ?? 'off';

/**
 * One tool's circuits, one for each key. It lasts across runs and holds no timer.
 * Failures that are all one user's may come from their arguments, so they open a circuit for that user alone.
 */
export class Breaker {
  private readonly circuits = new Map<string, Circuit>();
  /** By key and user. */
  private readonly pausedUsers = new Map<string, Open>();
  private keylessName?: string;

  constructor(
    readonly settings: BreakerSettings,
    private readonly tool: string,
    /** Each instance counts its own failures, but a circuit that one opens is open on all. */
    private readonly shared?: SharedBreakers,
  ) {}

  /** For everyone, or for one user. */
  state(user?: string): BreakerState {
    return this.settings.key ? 'per_key' : this.stateOf('', user);
  }

  /** The keys that this instance has seen, and whose circuits are not closed. */
  trippedKeys(user?: string): { key: string; state: BreakerState }[] {
    const all = Array.from(this.circuits.keys(), (key) => ({ key, state: this.stateOf(key, user) }));
    return all.filter(({ state }) => state !== 'closed');
  }

  private stateOf(key: string, user: string | undefined): BreakerState {
    const shared = this.circuitOf(key);
    const own = shared.name === 'closed' && user !== undefined ? this.pauseOf(key, user) : undefined;
    const circuit = own ?? shared;
    if (circuit.name !== 'open') return 'closed';
    return Date.now() < circuit.until ? 'open' : 'half_open';
  }

  /** Lets one attempt through, or throws. The attempt reports how it went through the returned function. */
  admit(key: string, user: string): (verdict: AttemptHealth) => void {
    const circuit = this.circuitOf(key);
    setMostRecent(this.circuits, key, circuit, MOST_KEYS);
    const own = this.pauseOf(key, user);
    const open = [circuit, own].filter((one) => one?.name === 'open');
    if (open.some(({ probing, until }) => probing || Date.now() < until))
      throw new CallFailure('circuit_open', 'The tool has been failing and is paused for now. It was not called.');
    for (const one of open) one.probing = true;

    return (verdict) => {
      for (const one of open) one.probing = false;
      if (verdict === 'ignored') return;
      if (own && verdict === 'failure') this.pause(key, user);
      else if (own) this.pausedUsers.delete(`${key}\n${user}`);
      // The circuit opened or closed while this attempt ran, so the attempt says nothing of the new state.
      if (this.circuits.get(key) !== circuit) return;
      const attempt = { user, hasFailed: verdict === 'failure' };
      if (circuit.name === 'open') return this.afterProbe(key, circuit, attempt);
      if (own && verdict === 'success') circuit.recent = circuit.recent.filter((other) => other.user !== user);
      this.count(key, circuit, attempt);
    };
  }

  private afterProbe(key: string, { lastProber }: Open, { user, hasFailed }: Attempted): void {
    if (!hasFailed) this.circuits.set(key, { name: 'closed', recent: [] });
    // Otherwise one user who is always first to probe could keep it open for everyone.
    else if (user === lastProber) this.pause(key, user);
    else this.open(key, user);
  }

  private count(key: string, circuit: Closed, attempt: Attempted): void {
    if (!attempt.hasFailed) circuit.blamed = undefined;
    const { recent, blamed } = circuit;
    const { window, minCalls } = this.settings;
    if (recent.push(attempt) > window) recent.shift();
    if (recent.length < minCalls || !this.mostlyFail(recent)) return;
    const failures = Map.groupBy(
      recent.filter(({ hasFailed }) => hasFailed),
      ({ user }) => user,
    );
    const [worst, own] = [...failures].reduce((most, other) => (other[1].length > most[1].length ? other : most));
    const others = recent.filter(({ user }) => user !== worst);
    const isStray = own.length > FEW_FAILURES && others.filter(({ hasFailed }) => hasFailed).length === 1;
    if ((blamed ?? worst) !== worst || (!isStray && this.mostlyFail(others))) return this.open(key);
    if (worst !== attempt.user) return;
    circuit.blamed = worst;
    this.pause(key, worst);
  }

  private mostlyFail(attempts: Attempted[]): boolean {
    let failures = 0;
    for (const { hasFailed } of attempts) if (hasFailed) failures++;
    return failures > 0 && failures / attempts.length >= this.settings.failureRate;
  }

  private open(key: string, lastProber?: string): void {
    this.circuits.set(key, { ...this.opened(), lastProber });
    this.shared?.open(this.sharedName(key), this.settings.openMs);
  }

  private pauseOf(key: string, user: string): Open | undefined {
    return this.pausedUsers.size > 0 ? this.pausedUsers.get(`${key}\n${user}`) : undefined;
  }

  private pause(key: string, user: string): void {
    setMostRecent(this.pausedUsers, `${key}\n${user}`, this.opened(), MOST_KEYS);
  }

  private opened(): Open {
    return { name: 'open', until: Date.now() + this.settings.openMs, probing: false };
  }

  private circuitOf(key: string): Circuit {
    const own = this.circuits.get(key) ?? { name: 'closed', recent: [] };
    const until = this.shared?.openUntil(this.sharedName(key)) ?? 0;
    const isNews = until > Date.now() && (own.name === 'closed' || until > own.until);
    return isNews ? { name: 'open', until, probing: false } : own;
  }

  /** A key may be a user's data, and of any length. */
  private sharedName(key: string): string {
    const digest = (): string => digestOf(JSON.stringify([this.tool, key]), 32);
    // Every call asks, and most breakers have no key.
    return key === '' ? (this.keylessName ??= digest()) : digest();
  }
}
