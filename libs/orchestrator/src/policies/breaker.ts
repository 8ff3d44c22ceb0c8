import { CallFailure } from '../core/errors.js';
import { digestOf } from '../core/portable-names.js';
import type { SharedBreakers } from '../durable/coordinator.js';
import type { BreakerState } from '../tools/tool.js';
import type { BreakerSettings } from './options.js';

/** `ignored` is an attempt that says nothing about the service's health. */
export type AttemptHealth = 'success' | 'failure' | 'ignored';

type Circuit = { name: 'closed'; recent: boolean[] } | { name: 'open'; until: number; probing: boolean };

// Keys can come from a model's arguments, so the least recently used are forgotten.
const MOST_KEYS = 10_000;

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
    this.remember(key, circuit);
    if (circuit.name === 'open') {
      if (circuit.probing || Date.now() < circuit.until) {
        throw new CallFailure('circuit_open', 'The tool has been failing and is paused for now. It was not called.');
      }
      circuit.probing = true;
    }
    return (verdict) => {
      // An attempt that began before the last change of state is old news.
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

  private remember(key: string, circuit: Circuit): void {
    this.circuits.delete(key);
    this.circuits.set(key, circuit);
    if (this.circuits.size > MOST_KEYS) this.circuits.delete(this.circuits.keys().next().value!);
  }
}
