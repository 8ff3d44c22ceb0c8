import { NoAnswer } from '../server/api.js';
import { goingFeeds, keepFeed } from './feeds.js';
import { redrawNow } from './redraw.js';
import { remembered } from './remembered.js';
import { go, linkToRun } from './route.js';
import { RunFeed } from './run-feed.js';
import { server, viewerKey } from './server.js';

/** The same request within this long of the last is the second half of a double click. */
const DOUBLE_CLICK_MS = 1_000;
/** Each run without a store holds one of the browser's six connections, and Stop needs another. */
const MOST_UNSTORED_RUNS = 4;

export const newId = (): string => `inspector-${crypto.getRandomValues(new BigUint64Array(2)).join('-')}`;

/** The connection of the stored run that was started last. Earlier ones are followed only while they are shown. */
let latest: AbortController | undefined;

/** Starts the runs of one form, each once. */
export class Starter {
  isBusy = false;
  error?: string;
  private started?: { body: string; at: number; feed: RunFeed };

  constructor(private readonly path: '/runs' | '/plans') {}

  /** Gives the run's id, if one has started. */
  async start(body: string): Promise<string | undefined> {
    const last = this.started?.body === body ? this.started : undefined;
    if (this.isBusy || (last && Date.now() - last.at < DOUBLE_CLICK_MS)) return undefined;
    // In a conversation the server knows the write again, but each plan stands alone.
    const doubt = this.path === '/plans' && last?.feed.run.calls.find(({ status }) => status === 'unknown');
    if (doubt && !confirm(`In the last run, ${doubt.tool} may have taken effect. Run it again all the same?`))
      return undefined;
    Object.assign(this, { isBusy: true, error: undefined });
    redrawNow();
    const { keepsRuns } = server.setup!;
    const feed = new RunFeed();
    try {
      await (keepsRuns ? this.startStored(feed, body) : this.startUnstored(feed, body));
      this.started = { body, at: Date.now(), feed };
      keepFeed(feed);
      go(linkToRun(feed.id));
      return feed.id;
    } catch (error) {
      const advice = keepsRuns
        ? 'Send it again unchanged, and it will not run twice.'
        : 'It may have run all the same.';
      this.error = error instanceof NoAnswer ? `${error.message} ${advice}` : (error as Error).message;
      // The last run's graph beside this error would look like this request's.
      if (location.hash.startsWith('#/runs/')) go('#/runs');
      return undefined;
    } finally {
      this.isBusy = false;
      redrawNow();
    }
  }

  /** A request that got no answer may have arrived, so it goes again under its key, also after a reload. */
  private async startStored(feed: RunFeed, body: string): Promise<void> {
    const unanswered = remembered<[body: string, key: string][]>('sessionStorage', `keys of ${viewerKey()}`);
    const others = (): [string, string][] => unanswered.get()?.filter(([one]) => one !== body) ?? [];
    const key = unanswered.get()?.find(([one]) => one === body)?.[1] ?? newId();
    unanswered.set([...others(), [body, key]]);
    const own = new AbortController();
    await feed.start(this.path, { body, headers: { 'idempotency-key': key }, signal: own.signal });
    unanswered.set(others());
    latest?.abort();
    latest = own;
  }

  private async startUnstored(feed: RunFeed, body: string): Promise<void> {
    if (goingFeeds().length >= MOST_UNSTORED_RUNS)
      throw new Error(
        `Without a store, this page can follow ${MOST_UNSTORED_RUNS} runs at once. Wait for one, or stop it.`,
      );
    await feed.start(this.path, { body });
  }
}
