import type { ClientRun, InspectorEvent } from '../library.js';
import { RunModel } from '../model/run-model.js';
import { type Ask, getJson, postJson, readEvents, Refusal, runPath } from '../server/api.js';
import { redraw } from './redraw.js';
import { refreshServer, server } from './server.js';

const MOST_KEPT = 50;
const feeds = new Map<string, RunFeed>();

/** Keeps a run's model in step with the server. Only the server's events change its status, and never the connection. */
export class RunFeed {
  run = new RunModel();
  /** The server could not be followed, so the run may be further than it shows. */
  isBehind = false;
  /** Why the server will not show the run. */
  refusal?: string;
  isStopping = false;
  stopError?: string;
  private seq = 0;
  private reading?: AbortController;
  private isStarting = false;

  constructor(public id = '') {}

  get isGoing(): boolean {
    return this.run.status === 'running' && !this.refusal && (!this.isBehind || server.setup!.keepsRuns);
  }

  /** Resolves once the server has named the run. Without a store, this one connection is all there is of it. */
  start(path: string, ask: Ask): Promise<void> {
    this.isStarting = true;
    return new Promise((resolve, reject) => {
      const onEvent = (event: InspectorEvent, seq?: number): void => {
        if (event.type === 'error' && !this.id) reject(new Refusal(500, event.error.message));
        this.hear(event, seq);
        if (!this.id && this.run.id) feeds.set((this.id = this.run.id), this);
        if (this.id) resolve();
      };
      const onEnd = (): void => {
        [this.isStarting, this.isBehind] = [false, this.run.status === 'running'];
        void refreshServer();
      };
      readEvents(path, ask, onEvent).catch(reject).finally(onEnd);
    });
  }

  /** Asks for what is new, unless it is doing so. A run that has ended changes only when an `unknown` write is settled. */
  async catchUp(): Promise<void> {
    if (this.isStarting || this.reading || this.refusal || !server.setup!.keepsRuns) return;
    const { signal } = (this.reading = new AbortController());
    try {
      if (this.run.isOpen) {
        const headers = { 'last-event-id': String(this.seq) };
        const onOpen = setTimeout(() => this.setBehind(!!server.trouble), 500);
        await readEvents(`${runPath(this.id)}/events`, { headers, signal }, (event, seq) =>
          this.hear(event, seq),
        ).finally(() => clearTimeout(onOpen));
      }
      if (!this.run.isOpen && this.run.calls.some(({ status }) => status === 'unknown'))
        this.run.take(await getJson<ClientRun>(runPath(this.id)));
      this.setBehind(this.run.status === 'running');
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) this.refusal = error.message;
      if (!signal.aborted) this.setBehind(true);
    }
    this.reading = undefined;
  }

  /** A browser has only six connections to a server. */
  leave(): void {
    this.reading?.abort();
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
    if (event.type !== 'error') {
      this.seq = seq ?? this.seq;
      this.isBehind = false;
      this.run.apply(event);
    } else if (event.error.code.startsWith('store_')) {
      // Its last events were not saved, and what was saved is what will go on.
      [this.run, this.seq] = [new RunModel(), 0];
    }
    redraw();
  }

  private setBehind(isBehind: boolean): void {
    this.isBehind = isBehind;
    redraw();
  }
}

export function feedOf(id: string): RunFeed {
  let feed = feeds.get(id);
  if (!feed) {
    feeds.set(id, (feed = new RunFeed(id)));
    if (!server.setup!.keepsRuns)
      feed.refusal = 'Without a store and a signed-in user, a run is kept only by the page that started it.';
    void feed.catchUp();
  }
  return feed;
}

export const knownFeed = (id: string): RunFeed | undefined => feeds.get(id);
export const goingFeeds = (): RunFeed[] => [...feeds.values()].filter(({ isGoing }) => isGoing);

/** Follows these runs, and no others. */
export function follow(ids: string[]): void {
  for (const id of ids) void feedOf(id).catchUp();
  for (const [id, feed] of feeds) {
    if (ids.includes(id)) continue;
    feed.leave();
    if (feeds.size > MOST_KEPT && !feed.isGoing) feeds.delete(id);
  }
}
