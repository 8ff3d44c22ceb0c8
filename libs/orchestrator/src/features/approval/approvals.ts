import { Injectable } from '@nestjs/common';
import type { RunViewers } from '../../host/stored-runs.js';
import { type Asker, Owners } from '../../run/settings/owners.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import type { UserStore } from '../../store/store-queue.js';
import { LAST_POSITION, type RunHeader } from '../../store/store.js';
import { allCallsOf, callOf, hasExpired, isUndone } from '../../types/call-record.js';
import { InputError } from '../../types/errors.js';
import type { Page, PastDecision, PendingApproval } from '../../types/lists.js';
import type { Staff, StoredOwner } from '../../types/owner.js';
import { aCount } from '../../util/check-options.js';
import { pick } from '../../util/json.js';
import { approvalsAmong, asWaitingCall, type WaitingCall } from '../waiting/waiting-calls.js';
import { Approvers } from './approvers.js';
import { approvalsToList } from './denial-stops.js';

const PAGE = 200;
const DECIDED_RUNS_A_PAGE = 20;

/** What an approver sees: the calls that wait for them, those calls' runs, and their past decisions. */
@Injectable()
export class Approvals implements RunViewers {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly approvers: Approvers,
  ) {}

  /** Oldest first. */
  async listFor(asker: Asker, limit = 1_000): Promise<PendingApproval[]> {
    aCount(limit, 'limit');
    const store = await this.access.storeFor(asker);
    if (asker.userId === undefined) return [];
    const approver = await this.owners.asStaff(asker);
    return this.approvers.decidableAmong(pendingIn(this.access, store, approver), approver, limit);
  }

  /** Newest first. */
  async decisionsOf(asker: Asker, before?: string): Promise<Page<PastDecision>> {
    const { userId } = asker;
    if (userId === undefined) return { entries: [] };
    const [store, approver] = [await this.access.storeFor(asker), await this.owners.asStaff(asker)];
    if (before !== undefined && !/^\d{1,15}$/.test(before))
      throw new InputError('"before" must be the "next" of an earlier page.');
    const runs = await store.decidedBy(
      approver,
      before === undefined ? LAST_POSITION : Number(before),
      DECIDED_RUNS_A_PAGE,
    );
    const entries: PastDecision[] = [];
    for (const { id } of runs) {
      const stored = await this.access.load(id, asker);
      if (stored) entries.push(...decisionsIn(stored, userId));
    }
    return { entries, next: runs[DECIDED_RUNS_A_PAGE - 1]?.order.toString() };
  }

  async maySee({ header, state }: StoredRun, asker: Asker): Promise<boolean> {
    const approver = await this.owners.asStaff(asker);
    for (const call of allCallsOf(state)) {
      if (call.approval && (await this.approvers.mayDecide(asWaitingCall(call, call.approval), header, approver)))
        return true;
    }
    return false;
  }
}

async function* pendingIn(
  access: StoreAccess,
  store: UserStore,
  approver: Staff,
): AsyncGenerator<[PendingApproval, StoredOwner]> {
  const listed = new Set<string>();
  function* approvalsOf(run: RunHeader, waiting: WaitingCall[]): Generator<[PendingApproval, StoredOwner]> {
    const place = { runId: run.id, ownerId: run.userId!, ...pick(run, ['tenant']) };
    for (const approval of listed.has(run.id) ? [] : approvalsAmong(waiting))
      if (!hasExpired(approval)) yield [{ ...place, ...approval }, run];
    listed.add(run.id);
  }
  // A run that is acting on one of this approver's decisions is not parked, though the rest of its batch still waits.
  const acting = (await store.decidedBy(approver, LAST_POSITION, DECIDED_RUNS_A_PAGE)).filter(
    ({ status }) => status === 'running',
  );
  for (let after: number | undefined = 0; after !== undefined;) {
    const page = await store.parked(approver, after, PAGE);
    for (const run of page) yield* approvalsOf(run, run.waiting);
    after = page[PAGE - 1]?.position;
  }
  for (const run of acting)
    yield* approvalsOf(run, approvalsToList((await access.load(run.id, approver))?.state.calls ?? new Map()));
}

/** The store knows only that the user meant to decide. The facts say whether they did. */
function decisionsIn({ header, state, log }: StoredRun, userId: string): PastDecision[] {
  return log.facts.toReversed().flatMap((fact) => {
    if (fact.type !== 'decided' || fact.by?.toString() !== userId) return [];
    const { id: callId, approve, reason, edit, at } = fact;
    const call = callOf(state.calls, callId);
    const { tool, args = {}, validated, outcome } = call;
    const decision = {
      approve,
      reason,
      edited: edit?.changed,
      at,
      status: outcome?.status,
      undone: isUndone(call) || undefined,
    };
    return {
      runId: header.id,
      callId,
      ownerId: header.userId!,
      ...pick(header, ['tenant']),
      tool,
      args: validated ?? args,
      ...decision,
    };
  });
}
