import type { JSX } from 'preact';
import type { PastDecision } from '../library.js';
import { timeOf } from '../model/words.js';
import { usePaged } from '../parts/paged.js';
import { Alert, Badge } from '../parts/value.js';
import { linkToRun } from '../state/route.js';
import { ownerName, server } from '../state/server.js';
import { Batches } from './batches.js';

function DecisionRow({
  runId,
  callId,
  ownerId,
  tenant,
  tool,
  args,
  edited,
  approve,
  reason,
  status: ending,
  undone,
  at,
}: PastDecision): JSX.Element {
  const status = undone ? 'undone' : ending;
  return (
    <li class="card decision">
      <p>
        <b>{approve ? 'Approved' : 'Denied'}</b> <a href={linkToRun(runId, callId)}>{tool}</a> for{' '}
        {ownerName({ ownerId, tenant })} <span class="muted">{timeOf(at)}</span>{' '}
        {approve && <Badge look={status ?? 'queued'} words={status ? `then ${status}` : 'not ended yet'} />}
      </p>
      <code>{JSON.stringify(args)}</code>
      {!!edited?.length && <p>You changed {edited.join(', ')}.</p>}
      {reason && <p>Reason: {reason}</p>}
    </li>
  );
}

export function ApprovalsPage(): JSX.Element {
  const { approvals } = server;
  const { body, error, pager } = usePaged<{ decisions: PastDecision[] }>(
    '/decisions',
    {},
    {
      version: String(approvals.length),
      isChanging: ({ decisions }) => decisions.some(({ status, at }) => !status && at > Date.now() - 60_000),
    },
  );
  return (
    <main class="page">
      <h2>Waiting for you</h2>
      {approvals.length === 0 && <p class="muted">Nothing waits for your decision.</p>}
      <Batches approvals={approvals} hasLinks />
      <h2>Your decisions</h2>
      <Alert text={server.trouble ? undefined : error} />
      {body?.decisions.length === 0 && <p class="muted">There are none here.</p>}
      <ul aria-label="Your decisions">
        {body?.decisions
          .toSorted((a, b) => b.at - a.at)
          .map((one) => (
            <DecisionRow key={one.runId + one.callId + one.at} {...one} />
          ))}
      </ul>
      {pager}
    </main>
  );
}
