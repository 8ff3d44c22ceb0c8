import type { Run } from '../../core/run.js';
import type { StopSignal } from '../../core/stop-signal.js';
import type { Listener } from '../../run/events.js';
import type { ChatPlace } from '../../run/facts.js';
import type { StoredFact } from '../store.js';

/** How long after its last sign of life a request without a key can be retried. */
export const RETRY_WINDOW_MS = 600_000;

/** What a route knows of the request that a run is for. */
export interface ClientRequest {
  /** With a digest of the tenant, if the request names one. */
  route: string;
  /** Equal for the same user's same request. Without it, only an idempotency key makes a retry. */
  digest?: string;
  /** The client says that this is a retry, or asks for another answer to the same message. */
  mark?: 'retry' | 'regenerate';
  /** It holds something that no other caller can guess, which stands in for a user's id. */
  isPrivate?: boolean;
  chat?: ChatPlace;
  /** Its client will come back for the answer, so leaving does not cancel the run. */
  mayResume?: boolean;
  /** False if the client has gone, or if this run tells it only to come back. */
  getsAnswer(run: Run): boolean;
  /** Called if it is taken for a retry although its user has made another write since, as in on, off, on. */
  onDoubtfulRetry?(): void;
}

/** The latest run of a request. */
export interface EarlierRun {
  id: string;
  isAnswered: boolean;
  /** `undefined` for a run that wrote, and was too large to keep. */
  load(): Promise<readonly StoredFact[] | undefined>;
  /** Resolves once it has ended or is parked. `listener` hears its events. */
  join(stop: StopSignal, listener?: Listener): Promise<unknown>;
  /** Its user has had another run since that wrote. */
  isFollowed?(): Promise<boolean>;
  /** Its conversation has had another run since. */
  isOvertaken?(): Promise<boolean>;
}

/** Where runs are found by their requests: a store, or this process's memory. */
export interface RequestLog {
  latest(request: string, userId?: string): Promise<EarlierRun | undefined>;
  markAnswered(request: string, id: string, userId?: string): Promise<void>;
}
