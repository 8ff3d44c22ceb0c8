import { NoAnswer } from '../server/api.js';
import { redrawNow } from './redraw.js';
import { go, linkToRun } from './route.js';
import { RunFeed } from './run-feed.js';
import { server } from './server.js';

/** The same request within this long of the last is the second half of a double click. */
const DOUBLE_CLICK_MS = 1_000;

export const newId = (): string => `inspector-${crypto.getRandomValues(new BigUint64Array(2)).join('-')}`;

/** Starts the runs of one form, each once. */
export class Starter {
  isBusy = false;
  error?: string;
  private last?: { body: string; key: string; startedAt?: number };

  constructor(private readonly path: '/runs' | '/plans') {}

  /** Gives the run's id, if one has started. */
  async start(body: string): Promise<string | undefined> {
    const same = this.last?.body === body ? this.last : undefined;
    if (this.isBusy || Date.now() - (same?.startedAt ?? 0) < DOUBLE_CLICK_MS) return undefined;
    // A request that got no answer may have arrived, so it goes again under its key.
    const action = (this.last = same && !same.startedAt ? same : { body, key: newId() });
    const { keepsRuns } = server.setup!;
    const feed = new RunFeed();
    Object.assign(this, { isBusy: true, error: undefined });
    redrawNow();
    try {
      await feed.start(this.path, { body, headers: keepsRuns ? { 'idempotency-key': action.key } : {} });
      this.last.startedAt = Date.now();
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
}
