import type { Decision } from '../library.js';
import { NoAnswer, readEvents, runPath } from '../server/api.js';
import { knownFeed } from './run-feed.js';
import { refreshServer } from './server.js';

type Answers =
  { decisions: Decision[] } | { results: ({ callId: string } & ({ result: unknown } | { error: string }))[] };

/** Resolves once the server has saved them. It takes each call's answer once, so sending them again is safe. */
export async function sendAnswers(runId: string, answers: Answers): Promise<void> {
  const heard = new AbortController();
  let refusal: string | undefined;
  try {
    await readEvents(`${runPath(runId)}/resume`, { body: JSON.stringify(answers), signal: heard.signal }, (event) => {
      if (!heard.signal.aborted && event.type === 'error') refusal = event.error.message;
      // The run goes on without this connection.
      heard.abort();
    });
  } catch (error) {
    if (!heard.signal.aborted)
      refusal = `${(error as Error).message}${error instanceof NoAnswer ? ' If your answer did not arrive, the call will still be here when the server is back.' : ''}`;
  }
  void knownFeed(runId)?.catchUp();
  await refreshServer();
  if (refusal) throw new Error(refusal);
}
