import type { Start } from '../../host/start.js';
import type { Listener } from '../../run/state/events.js';
import type { ChatPlace, Twin } from '../../run/state/facts.js';
import type { NewRun, RunHeader, StoredFact } from '../../store/store.js';
import type { Run } from '../../types/run.js';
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
  /** Its conversation's run for that message. A name cannot find it if the chat has been reloaded with other earlier messages. */
  knownRun?: RunHeader;
  twin?: Twin;
  chat?: ChatPlace;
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
  latest(run: NewRun, known?: RunHeader): Promise<EarlierRun | undefined>;
  /** Starts the run that follows `earlier`. It rejects with a `Conflict` if another request has got there first. */
  track(start: Start, earlier: EarlierRun | undefined, execute: () => Promise<Run>): Promise<Run>;
  /** The run that such a `Conflict` names. */
  inTheWay(run: NewRun, other: RunHeader): Promise<EarlierRun | undefined>;
  markAnswered(run: NewRun, id: string): Promise<void>;
}
