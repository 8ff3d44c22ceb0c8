import type { JSX } from 'preact';
import { useReducer } from 'preact/hooks';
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
  const isSteady = useSteady(JSON.stringify([writes?.map(({ runId, callId }) => runId + callId), settled]));
  return (
    <main class="page">
      <h2>Writes that may or may not have happened</h2>
      <p class="muted">
        These are the oldest of all users. Look each up in the system that it went to. A method that has only just timed
        out may still be running.
      </p>
      <Alert text={server.trouble ? undefined : error} />
      {settled > 0 && (
        <p class="note ok">Saved. Its run now shows that outcome, but the calls that it had skipped will not run.</p>
      )}
      {writes?.length === 0 && <p>No write is in doubt.</p>}
      {writes?.map(({ runId, callId, tool, ownerId, tenant, at, args, idempotencyKey, error: cause }) => (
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
            tool={tool}
            label="Its result, as JSON or text, or why it did not happen"
            buttons={['It happened', 'It did not happen']}
            isReady={isSteady && !server.trouble}
            send={(outcome) => postJson(`/inspector${runPath(runId)}/settle`, { callId, ...outcome }).then(onSettled)}
          />
        </article>
      ))}
    </main>
  );
}
