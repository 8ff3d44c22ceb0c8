import { CallFailure } from '../core/errors.js';
import { digestOf } from '../core/portable-names.js';
import { setMostRecent } from '../core/recent.js';
import { laneOf, type PolicyStage } from './attempt.js';
import { isOutage } from './classify-error.js';
import type { BreakerSettings } from './options.js';
import type { Policy } from './policy.js';

export type BreakerState = 'closed' | 'open' | 'half_open' | 'per_key' | 'off';

export interface SharedBreakers {
  open(name: string, forMs: number): void;
  /** Epoch milliseconds, or 0 if no other instance has opened it. */
  openUntil(name: string): number;
}

/** `ignored` is an attempt that says nothing about the service's health. */
type AttemptHealth = 'success' | 'failure' | 'ignored';

type Circuit = { name: 'closed'; recent: boolean[] } | { name: 'open'; until: number; probing: boolean };

// Keys can come from a model's arguments, so the least recently used are forgotten.
const MOST_KEYS = 10_000;

export const withBreaker: PolicyStage = ({ policy: { breaker } }, next) => {
  if (!breaker) return next;
  return async (call) => {
    const report = breaker.admit(laneOf(call, breaker.settings.key));
    try {
      const value = await next(call);
      report('success');
      return value;
    } catch (error) {
      report(isOutage(error) ? 'failure' : 'ignored');
      throw error;
    }
  };
};

export const breakerStateOf = ({ policy }: { policy: Policy }): BreakerState => policy.breaker?.state() ?? 'off';

/** One tool's circuits, one for each key. It lasts across runs and holds no timer. */
export class Breaker {
  private readonly circuits = new Map<string, Circuit>();
  private keylessName?: string;

  constructor(
    readonly settings: BreakerSettings,
    private readonly tool: string,
    /** Each instance counts its own failures, but a circuit that one opens is open on all. */
    private readonly shared?: SharedBreakers,
  ) {}

  state(): BreakerState {
    if (this.settings.key) return 'per_key';
    const circuit = this.circuitOf('');
    if (circuit.name !== 'open') return 'closed';
    return Date.now() < circuit.until ? 'open' : 'half_open';
  }

  /** Lets one attempt through, or throws. The attempt reports how it went through the returned function. */
  admit(key: string): (verdict: AttemptHealth) => void {
    const circuit = this.circuitOf(key);
    setMostRecent(this.circuits, key, circuit, MOST_KEYS);
    if (circuit.name === 'open') {
      if (circuit.probing || Date.now() < circuit.until) {
        throw new CallFailure('circuit_open', 'The tool has been failing and is paused for now. It was not called.');
      }
      circuit.probing = true;
    }
    return (verdict) => {
      // The circuit opened or closed while this attempt ran, so the attempt says nothing of the new state.
      if (this.circuits.get(key) !== circuit) return;
      const next = this.next(circuit, verdict);
      this.circuits.set(key, next);
      if (next.name === 'open' && verdict !== 'ignored') this.shared?.open(this.sharedName(key), this.settings.openMs);
    };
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
    // Every model request asks for the state of every tool that it offers.
    return key === '' ? (this.keylessName ??= digest()) : digest();
  }

  private next(circuit: Circuit, verdict: AttemptHealth): Circuit {
    const { failureRate, window, minCalls, openMs } = this.settings;
    const opened: Circuit = { name: 'open', until: Date.now() + openMs, probing: false };
    if (circuit.name === 'open') {
      if (verdict === 'ignored') return { ...circuit, probing: false };
      return verdict === 'success' ? { name: 'closed', recent: [] } : opened;
    }
    if (verdict === 'ignored') return circuit;
    const { recent } = circuit;
    if (recent.push(verdict === 'failure') > window) recent.shift();
    const failures = recent.filter(Boolean).length;
    return failures > 0 && recent.length >= minCalls && failures / recent.length >= failureRate ? opened : circuit;
  }
}
