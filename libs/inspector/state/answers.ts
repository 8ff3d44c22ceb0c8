import type { Decision } from '../library.js';
import { NoAnswer, readEvents, runPath } from '../server/api.js';
import { knownFeed } from './feeds.js';
import { refreshServer } from './server.js';

type Result = { callId: string } & ({ result: unknown } | { error: string });

/** A store's failure comes just after the first events. Past that, the run goes on without this connection. */
const LISTEN_MS = 1_000;
const IF_LOST = 'If your answer did not arrive, the call will still be here when the server is back.';

/** Resolves once the server has taken them. It takes each call's answer once, so sending them again is safe. */
export async function sendAnswers(
  runId: string,
  answers: { decisions: Decision[] } | { results: Result[] },
): Promise<void> {
  const enough = new AbortController();
  let listening: number | undefined;
  let refusal: string | undefined;
  try {
    await readEvents(`${runPath(runId)}/resume`, { body: JSON.stringify(answers), signal: enough.signal }, (event) => {
      if (event.type === 'error') refusal = event.error.message;
      listening ??= setTimeout(() => enough.abort(), LISTEN_MS);
    });
  } catch (error) {
    if (!listening) refusal = error instanceof NoAnswer ? `${error.message} ${IF_LOST}` : (error as Error).message;
  }
  void knownFeed(runId)?.catchUp();
  await refreshServer();
  if (refusal) throw new Error(refusal);
}
