import type { JSX } from 'preact';
import { useReducer } from 'preact/hooks';
import { type Decision, type JsonObject, type PendingApproval, suspicionInWords } from '../library.js';
import { counted, timeOf } from '../model/words.js';
import { useAction, useSteady } from '../parts/hooks.js';
import { parseTyped } from '../parts/typed-json.js';
import { Alert, Value } from '../parts/value.js';
import { sendAnswers } from '../state/answers.js';
import { linkToRun } from '../state/route.js';
import { ownerName, server } from '../state/server.js';

/** What an approver has typed. It outlasts the card, which leaves the list while its run acts on another decision. */
const drafts = new Map<string, { reason: string; args?: string }>();

/** Without a `callId`, that of the run's whole batch. */
function draftOf({ runId, callId = '' }: { runId: string; callId?: string }): { reason: string; args?: string } {
  if (!drafts.has(runId + callId)) drafts.set(runId + callId, { reason: '' });
  return drafts.get(runId + callId)!;
}

function decisionOn(approval: PendingApproval, approve: boolean): Decision {
  const { reason, args } = draftOf(approval);
  const decision = {
    callId: approval.callId,
    approve,
    reason: reason.trim() || draftOf({ runId: approval.runId }).reason.trim() || undefined,
  };
  return approve && args !== undefined
    ? { ...decision, args: parseTyped(args, `The text of the arguments of ${approval.tool}`) as JsonObject }
    : decision;
}

interface CardProps {
  approval: PendingApproval;
  disabled: boolean;
  decide: (approvals: PendingApproval[], approve: boolean) => void;
  onEdit: () => void;
}

function Card({ approval, disabled, decide, onEdit }: CardProps): JSX.Element {
  const { tool, args, preview, mayRepeat, because, expiresAt } = approval;
  const draft = draftOf(approval);
  const isEdited = draft.args !== undefined;
  function toggleEdit(): void {
    draft.args = isEdited ? undefined : JSON.stringify(args, null, 2);
    onEdit();
  }
  return (
    <article class="approval">
      <h2>
        <code>{tool}</code> {expiresAt && <span class="muted">expires {timeOf(expiresAt)}</span>}
      </h2>
      {because && <p class="note unknown">{suspicionInWords(because)}</p>}
      {mayRepeat && <p class="note unknown">The same call may have taken effect earlier.</p>}
      <div class="columns">
        <Value title={isEdited ? 'Preview, without your changes' : 'Preview'} value={preview} />
        {isEdited ? (
          <label>
            Arguments that will run
            <textarea
              class="code"
              rows={Math.min(12, draft.args!.split('\n').length)}
              defaultValue={draft.args}
              onInput={(event) => (draft.args = event.currentTarget.value)}
            />
          </label>
        ) : (
          <Value title="Arguments" value={args} />
        )}
      </div>
      <div class="actions">
        <input
          aria-label="Reason"
          placeholder="Reason (optional)"
          maxLength={2_000}
          defaultValue={draft.reason}
          onInput={(event) => (draft.reason = event.currentTarget.value)}
        />
        <button onClick={toggleEdit}>{isEdited ? 'Drop changes' : 'Edit'}</button>
        <button disabled={disabled} onClick={() => decide([approval], false)}>
          Deny
        </button>
        <button class="primary" disabled={disabled} onClick={() => decide([approval], true)}>
          Approve
        </button>
      </div>
    </article>
  );
}

/** The calls that the user can decide on, by run. */
export function Batches({ approvals, hasLinks }: { approvals: PendingApproval[]; hasLinks?: boolean }): JSX.Element {
  const { isBusy, error, act } = useAction();
  const [edits, onEdit] = useReducer<number, void>((count) => count + 1, 0);
  const isSteady = useSteady(
    JSON.stringify([approvals.map(({ runId, callId }) => runId + callId), isBusy, edits, server.trouble]),
  );
  const disabled = !isSteady || isBusy || !!server.trouble;
  const decide: CardProps['decide'] = (some, approve) =>
    act(() => {
      const { runId, tool } = some[0]!;
      // Its card may be gone by the time that the error is shown.
      const named = ({ message }: Error): Promise<never> =>
        Promise.reject(new Error(`${tool}, for ${ownerName(some[0]!)}: ${message}`));
      return sendAnswers(runId, { decisions: some.map((one) => decisionOn(one, approve)) }).catch(named);
    });

  return (
    <div class="batches">
      <div class="pinned">
        <Alert text={error} />
      </div>
      {Array.from(
        Map.groupBy(approvals, ({ runId }) => runId),
        ([runId, batch]) => (
          <section key={runId} class="card" aria-label={`Approvals for ${ownerName(batch[0]!)}`}>
            <div class="actions">
              <span class="grow">
                <b>{counted(batch.length, 'call')}</b> for <b>{ownerName(batch[0]!)}</b>{' '}
                {hasLinks && <a href={linkToRun(runId)}>View the run</a>}
              </span>
              {batch.length > 1 && (
                <>
                  <input
                    aria-label="For all"
                    placeholder="Reason for all (optional)"
                    maxLength={2_000}
                    defaultValue={draftOf({ runId }).reason}
                    onInput={(event) => (draftOf({ runId }).reason = event.currentTarget.value)}
                  />
                  <button disabled={disabled} onClick={() => decide(batch, false)}>
                    Deny all {batch.length}
                  </button>
                  <button disabled={disabled} onClick={() => decide(batch, true)}>
                    Approve all {batch.length}
                  </button>
                </>
              )}
            </div>
            {batch.map((approval) => (
              <Card key={approval.callId} {...{ approval, disabled, decide, onEdit }} />
            ))}
          </section>
        ),
      )}
    </div>
  );
}
