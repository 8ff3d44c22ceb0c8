import type { Listener } from '../../run/state/events.js';
import type { ChatPlace, Twin } from '../../run/state/facts.js';
import type { StoredFact } from '../../store/store.js';
import type { Owner } from '../../types/owner.js';
import type { StopSignal } from '../../util/stop-signal.js';

/** How long after its run has ended a request can still be a retry, unless its client has named it. */
export const RETRY_WINDOW_MS = 600_000;

/** What a route knows of the request that a run is for. */
export interface ClientRequest {
  route: string;
  /** A digest of the id that a chat has given its message. It names the request, as an idempotency key does. */
  name?: string;
  /** The chat asks for another answer to that message. */
  regenerates?: boolean;
  twin?: Twin;
  chat?: ChatPlace;
  /** Its client will come back for the answer, so leaving does not cancel the run. */
  mayResume?: boolean;
  /** False once the client has hung up. */
  isConnected(): boolean;
}

/** The latest run of a named request. */
export interface EarlierRun {
  id: string;
  isAnswered: boolean;
  /** `undefined` for a run that wrote, and was too large to keep. */
  load: () => Promise<readonly StoredFact[] | undefined>;
  /** Resolves once it has ended or is parked. `listener` hears its events. */
  join(stop: StopSignal, listener?: Listener): Promise<unknown>;
  /** Its conversation has had another run since. */
  isOvertaken?(): Promise<boolean>;
}

/** Where runs are found by the names of their requests: a store, or this process's memory. */
export interface RequestLog {
  markAnswered(owner: Owner, request: string, id: string): Promise<void>;
}
