import type { JSX } from 'preact';
import { useReducer, useState } from 'preact/hooks';
import { type Decision, type JsonObject, type PendingApproval, suspicionInWords } from '../library.js';
import { counted, timeOf } from '../model/words.js';
import { useSteady } from '../parts/hooks.js';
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

function decisionOn(approval: PendingApproval, approve: boolean, forAll: string): Decision {
  const { reason, args } = draftOf(approval);
  const decision = {
    callId: approval.callId,
    approve,
    reason: reason.trim() || forAll || undefined,
  };
  return approve && args !== undefined
    ? { ...decision, args: parseTyped(args, `The text of the arguments of ${approval.tool}`) as JsonObject }
    : decision;
}

/** The runs that a decision is on its way to. The others can be decided on meanwhile. */
const sending = new Set<string>();

interface CardProps {
  approval: PendingApproval;
  disabled: boolean;
  decide: (approvals: PendingApproval[], approve: boolean) => void;
  onEdit: () => void;
}

function Card({ approval, disabled, decide, onEdit }: CardProps): JSX.Element {
  const { tool, args, preview, mayRepeat, because, stops, expiresAt } = approval;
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
      {stops && (
        <p class="muted">
          Denying it also stops {counted(stops.calls, 'later call')}: {stops.tools.join(', ')}.
        </p>
      )}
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
  const [error, setError] = useState<string>();
  const [edits, onEdit] = useReducer<number, void>((count) => count + 1, 0);
  const isSteady = useSteady(
    JSON.stringify([approvals.map(({ runId, callId }) => runId + callId), edits, server.trouble]),
  );
  const isDisabled = (runId: string): boolean => !isSteady || sending.has(runId) || !!server.trouble;

  async function send(some: PendingApproval[], approve: boolean): Promise<void> {
    const { runId, tool } = some[0]!;
    if (sending.has(runId)) return;
    const forAll = some.length > 1 ? draftOf({ runId }).reason.trim() : '';
    sending.add(runId);
    setError(undefined);
    onEdit();
    try {
      await sendAnswers(runId, { decisions: some.map((one) => decisionOn(one, approve, forAll)) });
      if (forAll) draftOf({ runId }).reason = '';
    } catch (cause) {
      // Its card may be gone by the time that this is shown.
      setError(`${tool}, for ${ownerName(some[0]!)}: ${(cause as Error).message}`);
    }
    sending.delete(runId);
    onEdit();
  }
  const decide: CardProps['decide'] = (some, approve) => void send(some, approve);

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
                {sending.has(runId) && <span class="muted"> Waiting for the server…</span>}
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
                  <button disabled={isDisabled(runId)} onClick={() => decide(batch, false)}>
                    Deny all {batch.length}
                  </button>
                  <button disabled={isDisabled(runId)} onClick={() => decide(batch, true)}>
                    Approve all {batch.length}
                  </button>
                </>
              )}
            </div>
            {batch.map((approval) => (
              <Card key={approval.callId} {...{ approval, disabled: isDisabled(runId), decide, onEdit }} />
            ))}
          </section>
        ),
      )}
    </div>
  );
}
