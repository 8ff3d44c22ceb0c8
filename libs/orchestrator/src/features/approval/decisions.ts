import { Injectable } from '@nestjs/common';
import { RunHost } from '../../host/run-host.js';
import type { Purpose } from '../../host/run-restorer.js';
import { type Asker, Owners } from '../../run/settings/owners.js';
import type { Decided } from '../../run/state/facts.js';
import { isTooDeep } from '../../schema/arguments/parse-arguments.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import { ToolRegistry } from '../../tools/registry.js';
import { callOf, findCall, hasExpired } from '../../types/call-record.js';
import { InputError, RefusalError } from '../../types/errors.js';
import { type Decision, idOf } from '../../types/run.js';
import { isObject, isPlainObject, pick } from '../../util/json.js';
import { listOf, quote } from '../../util/text.js';
import { approvalsAmong, asWaitingCall, waitingCalls } from '../waiting/waiting-calls.js';
import { Approvers } from './approvers.js';
import { type AskedDecision, checkedDecisions, mayRefuseWithoutRequest } from './check-decisions.js';

const MOST_REASON_CHARS = 2_000;

/** Takes people's decisions on a run's calls. If any one of them cannot be taken, none is. */
@Injectable()
export class Decisions {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly approvers: Approvers,
    private readonly registry: ToolRegistry,
    private readonly host: RunHost,
  ) {}

  /** Those of someone who may decide on these calls, which still wait. */
  async allowed({ header, state }: StoredRun, asker: Asker, decisions: readonly Decision[]): Promise<AskedDecision[]> {
    const approver = await this.owners.asStaff(asker);
    for (const { callId } of decisions) {
      const call = findCall(state.calls, callId);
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

  /** Their facts, once their changes and their calls' guards have been tried. */
  async confirmed(stored: StoredRun, purpose: Purpose & { for: 'resume' }, asked: AskedDecision[]): Promise<Decided[]> {
    const { header, state } = stored;
    const { asker } = purpose;
    const needsTry = ({ id, args, approve }: AskedDecision): boolean => {
      const tool = approve && this.registry.find(callOf(state.calls, id).tool);
      return !!args || (!!tool && mayRefuseWithoutRequest(tool));
    };
    const decided = asked.some(needsTry)
      ? await this.host.withCopy(stored, purpose, (copy) => checkedDecisions(copy, asked))
      : asked;
    // An approver must not turn a call into one that they could not have approved.
    for (const { id, edit } of decided.filter((one) => one.edit)) {
      const call = callOf(state.calls, id);
      const changed = { ...asWaitingCall(call, call.approval), args: edit!.validated! };
      if (!(await this.approvers.mayDecide(changed, header, await this.owners.asStaff(asker))))
        throw new RefusalError(
          'not_allowed',
          `Nothing was decided: you may not approve call ${id} with these arguments.`,
        );
    }
    // Before the decisions are saved, so that the user's record misses none.
    if (decided.length > 0)
      await (await this.access.storeFor(asker)).addDecider(header.id, pick(asker, ['userId', 'tenant']));
    return decided;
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
