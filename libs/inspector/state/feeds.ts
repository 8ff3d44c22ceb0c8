import { RunFeed } from './run-feed.js';
import { server } from './server.js';

const MOST_KEPT = 50;
const feeds = new Map<string, RunFeed>();

export const keepFeed = (feed: RunFeed): void => void feeds.set(feed.id, feed);
export const knownFeed = (id = ''): RunFeed | undefined => feeds.get(id);
export const goingFeeds = (): RunFeed[] => [...feeds.values()].filter(({ isGoing }) => isGoing);

export function feedOf(id: string): RunFeed {
  let feed = feeds.get(id);
  if (!feed) {
    keepFeed((feed = new RunFeed(id)));
    if (!server.setup!.keepsRuns)
      feed.refusal = 'Without a store and a signed-in user, a run is kept only by the page that started it.';
    void feed.catchUp();
  }
  return feed;
}

/** Follows these runs, and no others. */
export function follow(ids: string[]): void {
  for (const id of ids) feedOf(id).catchUpIfDue();
  for (const [id, feed] of feeds) {
    if (ids.includes(id)) continue;
    feed.leave();
    if (feeds.size > MOST_KEPT && !feed.isGoing) feeds.delete(id);
  }
}
