import type { JSX } from 'preact';
import { Batches } from '../approvals/batches.js';
import type { RunModel } from '../model/run-model.js';
import { counted, waitOf } from '../model/words.js';
import { useSteady } from '../parts/hooks.js';
import { OutcomeForm } from '../parts/outcome-form.js';
import { Value } from '../parts/value.js';
import { sendAnswers } from '../state/answers.js';
import { ownerName, server } from '../state/server.js';

/** What the run waits for. What it needs of this user, they can give here. */
export function Waits({ run }: { run: RunModel }): JSX.Element {
  const { userId, isOperator } = server.setup!;
  const calls = run.tree.flatMap((one) => one.calls).filter(({ child }) => !child);
  const approvals = server.approvals.filter(({ runId }) => runId === run.id);
  const decidable = new Set(approvals.map(({ callId }) => callId));
  const waiting = calls.filter(
    ({ id, status }) => (status === 'waiting' || status === 'awaiting_approval') && !decidable.has(id),
  );
  const questions = waiting.filter(({ waitsOn }) => waitsOn === 'client' && ownerName(run) === userId);
  const others = Map.groupBy(
    waiting.filter((call) => !questions.includes(call)),
    (call) => `${call.tool} ${waitOf(call)}`,
  );
  const unknown = calls.filter(({ status }) => status === 'unknown').length;
  const isSteady = useSteady(questions.map(({ id }) => id).join());
  return (
    <div class="waits">
      <Batches approvals={approvals} />
      {questions.map(({ id: callId, tool, args }) => (
        <article key={callId} class="card">
          <Value title={`${tool} asks you`} value={args} />
          <OutcomeForm
            id={`answer ${run.id} ${callId}`}
            tool={tool}
            label="Your answer, as JSON or text, or why you give none"
            buttons={['Answer', 'Decline']}
            isReady={isSteady && !server.trouble}
            send={(outcome) => sendAnswers(run.id, { results: [{ callId, ...outcome }] })}
          />
        </article>
      ))}
      {Array.from(others, ([words, { length }]) => (
        <p key={words} class="note waiting">
          {words}
          {length > 1 && ` (${length} calls)`}
        </p>
      ))}
      {unknown > 0 && (
        <p class="note unknown">
          {counted(unknown, 'call')} may or may not have taken effect.{' '}
          {isOperator && <a href="#/unknown">Settle unknown writes</a>}
        </p>
      )}
    </div>
  );
}
