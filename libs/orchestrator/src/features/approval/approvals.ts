import { Injectable } from '@nestjs/common';
import { RunFollower } from '../../host/follow/run-follower.js';
import { type Asker, Owners } from '../../run/settings/owners.js';
import type { Decided } from '../../run/state/facts.js';
import { isTooDeep } from '../../schema/arguments/parse-arguments.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import type { UserStore } from '../../store/store-queue.js';
import type { RunHeader } from '../../store/store.js';
import { callOf } from '../../types/call-record.js';
import { InputError, RefusalError } from '../../types/errors.js';
import type { PendingApproval } from '../../types/lists.js';
import { isOwnedBy, type Staff, type StoredOwner } from '../../types/owner.js';
import { type Decision, idOf } from '../../types/run.js';
import { aCount } from '../../util/check-options.js';
import { isObject, isPlainObject, pick } from '../../util/json.js';
import { listOf, quote } from '../../util/text.js';
import { approvalsAmong, asWaitingCall, hasExpired, waitingCalls } from '../waiting/kinds.js';
import { Approvers } from './approvers.js';
import type { AskedDecision } from './check-decisions.js';

const PAGE = 200;
const MOST_REASON_CHARS = 2_000;

/** Who may see a run, and who may decide on its calls. */
@Injectable()
export class Approvals {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly approvers: Approvers,
    private readonly follower: RunFollower,
  ) {}

  /** A run that is not this user's to see is refused in the same words as one that does not exist. */
  async loadFor(id: string, asker: Asker): Promise<StoredRun> {
    const stored = await this.access.load(id, asker);
    if (stored && (await this.maySee(stored, asker))) return stored;
    throw notFound(id);
  }

  /** As `loadFor`, without a copy of the run of its own. */
  async headerFor(id: string, asker: Asker): Promise<RunHeader> {
    const header = await this.access.find(id, asker);
    if (header && isOwnedBy(header, asker)) return header;
    const stored = header && (await this.follower.peek(header));
    if (stored && (await this.maySee(stored, asker))) return stored.header;
    throw notFound(id);
  }

  /** Oldest first. */
  async listFor(asker: Asker, limit = 1_000): Promise<PendingApproval[]> {
    aCount(limit, 'limit');
    const store = await this.access.storeFor(asker);
    if (asker.userId === undefined) return [];
    const approver = await this.owners.asStaff(asker);
    return this.approvers.decidableAmong(pendingIn(store, approver), approver, limit);
  }

  /** The facts for these decisions. If any one of them cannot be taken, none is. */
  async decide({ header, state }: StoredRun, asker: Asker, decisions: readonly Decision[]): Promise<AskedDecision[]> {
    const approver = await this.owners.asStaff(asker);
    for (const { callId } of decisions) {
      const call = state.calls.get(callId);
      if (!call?.approval) {
        const waiting = listOf(approvalsAmong(waitingCalls(state.calls)).map((one) => one.callId));
        throw new InputError(
          `No call ${quote(callId)} of this run asked for approval. Those that wait are: ${waiting}.`,
        );
      }
      const { decision, outcome } = call;
      const approval = asWaitingCall(call, call.approval);
      if (!(await this.approvers.mayDecide(approval, header, approver))) {
        const who = approval.needsOther
          ? "someone other than the run's owner, whom the tool accepts"
          : "the run's owner";
        throw new RefusalError('not_allowed', `Call ${callId} can be decided only by ${who}.`);
      }
      if (decision?.by !== undefined) {
        throw new RefusalError(
          'already_decided',
          `Call ${callId} was already ${decision.approve ? 'approved' : 'denied'}.`,
        );
      }
      if (decision || hasExpired(approval))
        throw new RefusalError('approval_expired', `The approval of call ${callId} has expired.`);
      if (outcome) throw new RefusalError('run_ended', `Call ${callId} no longer waits: its run is ${state.status}.`);
    }
    return decisions.map(({ callId, approve, reason, args }) => ({
      type: 'decided',
      id: callId,
      approve,
      by: idOf(asker.user),
      reason: reason ?? undefined,
      args,
    }));
  }

  /** An approver must not turn a call into one that they could not have approved. */
  async judgeEdits({ header, state }: StoredRun, asker: Asker, decisions: readonly Decided[]): Promise<void> {
    for (const { id, edit } of decisions) {
      const call = callOf(state.calls, id);
      if (
        !edit ||
        (await this.approvers.mayDecide(
          { ...asWaitingCall(call, call.approval), args: edit.validated! },
          header,
          await this.owners.asStaff(asker),
        ))
      )
        continue;
      throw new RefusalError(
        'not_allowed',
        `Nothing was decided: you may not approve call ${id} with these arguments.`,
      );
    }
  }

  /** Before the decision is saved, so that the user's record misses none. */
  async noteDecider({ header }: StoredRun, asker: Asker): Promise<void> {
    await (await this.access.storeFor(asker)).addDecider(header.id, pick(asker, ['userId', 'tenant']));
  }

  private async maySee({ header, state }: StoredRun, asker: Asker): Promise<boolean> {
    if (header.userId === undefined) return false;
    if (isOwnedBy(header, asker)) return true;
    const approver = await this.owners.asStaff(asker);
    for (const call of state.calls.values()) {
      if (call.approval && (await this.approvers.mayDecide(asWaitingCall(call, call.approval), header, approver)))
        return true;
    }
    return false;
  }
}

export const notFound = (id: unknown): RefusalError =>
  new RefusalError('not_found', `Run not found: ${quote(String(id))}.`);

async function* pendingIn(store: UserStore, approver: Staff): AsyncGenerator<[PendingApproval, StoredOwner]> {
  for (let after: number | undefined = 0; after !== undefined;) {
    const page = await store.parked(approver, after, PAGE);
    for (const run of page) {
      const place = { runId: run.id, ownerId: run.userId!, ...pick(run, ['tenant']) };
      for (const approval of approvalsAmong(run.waiting))
        if (!hasExpired(approval)) yield [{ ...place, ...approval }, run];
    }
    after = page[PAGE - 1]?.position;
  }
}

export function checkDecisions(decisions: unknown): asserts decisions is Decision[] {
  if (!Array.isArray(decisions))
    throw new InputError('decisions must be a list of { callId, approve, reason?, args? }.');
  const seen = new Set<unknown>();
  for (const [index, decision] of decisions.entries()) {
    const { callId, approve, reason, args, ...others } = isObject(decision)
      ? decision
      : ({} as Record<string, unknown>);
    const fault = (problem: string): InputError => new InputError(`decisions[${index}]${problem}.`);
    if (typeof callId !== 'string') throw fault('.callId must be the id of a call');
    if (typeof approve !== 'boolean') throw fault('.approve must be true or false');
    if (reason !== undefined && reason !== null && (typeof reason !== 'string' || reason.length > MOST_REASON_CHARS)) {
      throw fault(`.reason must be text of at most ${MOST_REASON_CHARS} characters`);
    }
    if (args !== undefined && (!approve || !isPlainObject(args) || isTooDeep(args)))
      throw fault(".args must be the approval's arguments with your changes, and only for an approval");
    // Someone who sends changes under another name must not believe that those will run.
    if (Object.keys(others).length > 0)
      throw fault(` cannot have ${listOf(Object.keys(others))}. Its fields are callId, approve, reason and args`);
    if (seen.has(callId)) throw fault(' decides the same call again');
    seen.add(callId);
  }
}
