import type { ClientRun, InspectorEvent } from '../library.js';
import { RunModel } from '../model/run-model.js';
import { type Ask, getJson, NoAnswer, postJson, readEvents, Refusal, runPath } from '../server/api.js';
import { redraw } from './redraw.js';
import { refreshServer, server } from './server.js';

/** Each look makes the server read the whole run, so one that has long been quiet is looked at less often. */
const LONGEST_PAUSE_MS = { open: 6_000, ended: 60_000 };
const PAUSE_PER_QUIET_MS = 0.2;
/** A stream that has lasted this long is connected, even if the run has nothing to tell. */
const CONNECTED_MS = 500;

/** Keeps a run's model in step with the server. Only the server's events change its status, and never the connection. */
export class RunFeed {
  run = new RunModel();
  /** The server could not be followed, so the run may be further than it shows. */
  isBehind = false;
  /** Why the server will not show the run. */
  refusal?: string;
  /** It is someone else's, and is read whole each time, as an auditor may. */
  isAudited = false;
  isStopping = false;
  stopError?: string;
  private seq = 0;
  private reading?: AbortController;
  private isStarting = false;
  private heardAt = Date.now();
  private lookedAt = 0;

  constructor(public id = '') {}

  get isGoing(): boolean {
    return this.run.status === 'running' && !this.refusal && !this.run.isLost;
  }

  /** Resolves once the server has named the run. Without a store, this one connection is all there is of it. */
  start(path: string, ask: Ask): Promise<void> {
    this.isStarting = true;
    return new Promise((resolve, reject) => {
      const onEvent = (event: InspectorEvent, seq?: number): void => {
        if (event.type === 'error') {
          reject(new Refusal(500, event.error.message));
          if (!server.setup!.keepsRuns) this.run.error ??= event.error.message;
          // Its last events were not saved, and what was saved is what will go on.
          else if (event.error.code.startsWith('store_')) [this.run, this.seq] = [new RunModel(), 0];
        }
        this.hear(event, seq);
        if ((this.id ||= this.run.id)) resolve();
      };
      const onEnd = (): void => {
        reject(new NoAnswer());
        [this.isStarting, this.isBehind] = [false, this.run.status === 'running' && !ask.signal?.aborted];
        if (this.isBehind && !server.setup!.keepsRuns) this.run.lose();
        void refreshServer();
      };
      readEvents(path, ask, onEvent).catch(reject).finally(onEnd);
    });
  }

  catchUpIfDue(): void {
    const longest = LONGEST_PAUSE_MS[this.run.isOpen ? 'open' : 'ended'];
    const pause = Math.min(longest, (Date.now() - this.heardAt) * PAUSE_PER_QUIET_MS);
    if (this.isGoing || this.isBehind || Date.now() - this.lookedAt >= pause) void this.catchUp();
  }

  /** Asks for what is new, unless it is doing so. A run that has ended changes only when an `unknown` write is settled. */
  async catchUp(): Promise<void> {
    if (this.isStarting || this.reading || this.refusal || !server.setup!.keepsRuns) return;
    const { signal } = (this.reading = new AbortController());
    const connected = setTimeout(() => this.setBehind(!!server.trouble), CONNECTED_MS);
    try {
      const ask = { headers: { 'last-event-id': String(this.seq) }, signal };
      const readOwn = async (): Promise<void> => {
        if (this.run.isOpen) await readEvents(`${runPath(this.id)}/events`, ask, (event, seq) => this.hear(event, seq));
        for (const run of this.run.isOpen ? [] : this.run.tree)
          if (run.calls.some(({ status }) => status === 'unknown'))
            run.take(await getJson<ClientRun>(runPath(run.ownId)));
      };
      const orAudit = (error: unknown): Promise<void> =>
        error instanceof Refusal && error.status === 404 && server.setup!.isAuditor
          ? this.audit(signal)
          : Promise.reject(error);
      await (this.isAudited ? this.audit(signal) : readOwn().catch(orAudit));
      this.setBehind(this.run.status === 'running' && !this.isAudited);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) this.refusal = error.message;
      if (!signal.aborted) this.setBehind(!this.refusal);
    }
    clearTimeout(connected);
    [this.reading, this.lookedAt] = [undefined, Date.now()];
  }

  private async audit(signal: AbortSignal): Promise<void> {
    const run = new RunModel();
    await readEvents(
      `/inspector/audit${runPath(this.id)}/events`,
      { signal },
      (event) => event.type !== 'error' && run.apply(event),
    );
    [this.run, this.isAudited] = [run, true];
  }

  /** A browser has only six connections to a server. */
  leave(): void {
    this.reading?.abort();
    this.lookedAt = 0;
  }

  /** The run is `cancelled` only once the server says so, after the writes that had started. */
  async stop(): Promise<void> {
    Object.assign(this, { isStopping: true, stopError: undefined });
    redraw();
    const path = server.setup!.keepsRuns ? `${runPath(this.id)}/cancel` : `/inspector${runPath(this.id)}/stop`;
    await postJson(path).catch((error: Error) => {
      Object.assign(this, { isStopping: false, stopError: `${error.message} The run may not have been stopped.` });
    });
    await Promise.all([this.catchUp(), refreshServer()]);
  }

  private hear(event: InspectorEvent, seq?: number): void {
    if (event.type === 'error') return;
    [this.seq, this.heardAt] = [seq ?? this.seq, Date.now()];
    this.run.apply(event);
    this.setBehind(false);
  }

  private setBehind(isBehind: boolean): void {
    this.isBehind = isBehind;
    redraw();
  }
}
