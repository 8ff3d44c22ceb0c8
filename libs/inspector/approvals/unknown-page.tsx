import type { JSX } from 'preact';
import { useReducer, useState } from 'preact/hooks';
import type { UnknownEntry } from '../library.js';
import { timeOf } from '../model/words.js';
import { usePolled, useSteady } from '../parts/hooks.js';
import { OutcomeForm } from '../parts/outcome-form.js';
import { Alert, Value } from '../parts/value.js';
import { getJson, postJson, runPath } from '../server/api.js';
import { ownerName, server } from '../state/server.js';

export function UnknownPage(): JSX.Element {
  const [settled, onSettled] = useReducer<number, void>((count) => count + 1, 0);
  const { value: { writes } = {}, error } = usePolled(
    () => getJson<{ writes?: UnknownEntry[] }>('/inspector/unknown'),
    String(settled),
  );
  // The card of a write that someone else has settled goes, and its own error with it.
  const [last, setLast] = useState<{ tool: string; error?: string }>();
  async function settle({ runId, callId, tool }: UnknownEntry, outcome: object): Promise<void> {
    setLast(undefined);
    const error = await postJson(`/inspector${runPath(runId)}/settle`, { callId, ...outcome }).then(
      () => undefined,
      ({ message }: Error) => message,
    );
    setLast({ tool, error });
    onSettled();
  }
  const isSteady = useSteady(JSON.stringify([writes?.map(({ runId, callId }) => runId + callId), settled]));
  return (
    <main class="page">
      <h2>Writes that may or may not have happened</h2>
      <p class="muted">
        These are the oldest of all users. Look each up in the system that it went to. A method that has only just timed
        out may still be running.
      </p>
      <Alert text={server.trouble ? undefined : error} />
      <Alert text={last?.error && `Your outcome of ${last.tool} was not saved: ${last.error}`} />
      {last && !last.error && (
        <p class="note ok">Saved. Its run now shows that outcome, but the calls that it had skipped will not run.</p>
      )}
      {writes?.length === 0 && <p>No write is in doubt.</p>}
      {writes?.map(({ runId, callId, tool, ownerId, tenant, at, args, idempotencyKey, error: cause }, index) => (
        <article key={runId + callId} class="card">
          <h2>
            <code>{tool}</code>{' '}
            <span class="muted">
              for {ownerName({ ownerId, tenant })}
              {at && `, ${timeOf(at)}`}
            </span>
          </h2>
          <p class="note unknown">{cause}</p>
          <div class="columns">
            <Value title="Arguments" value={args} />
            <Value title="Idempotency key" value={idempotencyKey} />
          </div>
          <OutcomeForm
            id={`settle ${runId} ${callId}`}
            tool={tool}
            label="Its result, as JSON or text, or why it did not happen"
            buttons={['It happened', 'It did not happen']}
            isReady={isSteady && !server.trouble}
            send={(outcome) => settle(writes[index]!, outcome)}
          />
        </article>
      ))}
    </main>
  );
}
