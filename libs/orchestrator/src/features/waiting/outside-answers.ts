import { Injectable } from '@nestjs/common';
import { Capacity } from '../../host/capacity.js';
import { hasLateWork } from '../../host/late-mail.js';
import { LocalClaims } from '../../host/local-claims.js';
import { RunRestorer } from '../../host/run-restorer.js';
import type { Fact } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import { allRuns, asDueRun, type RunHeader } from '../../store/store.js';
import { checkedResult } from '../../tools/check-result.js';
import { ToolRegistry } from '../../tools/registry.js';
import { allCallsOf, type CallRecord, findCall, hasExpired } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { InputError, RefusalError } from '../../types/errors.js';
import { isOwnedBy, type Owner } from '../../types/owner.js';
import { type CallAnswer, type ClientResult, isParked } from '../../types/run.js';
import { isSameToken, runIdOfToken, withoutToken } from '../../types/settle-token.js';
import { isSameJson, pick } from '../../util/json.js';
import { cut, listOf, quote } from '../../util/text.js';
import { checkAnswer, type CheckedAnswer, countedOf, errorAnswer, type Settlement } from './answer.js';
import { answerFact, takesSettlement } from './settlements.js';
import { waitingCalls } from './waiting-calls.js';

/** Takes the results that come from outside a run: by `settle()`, and from its owner. */
@Injectable()
export class OutsideAnswers {
  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly registry: ToolRegistry,
    private readonly restorer: RunRestorer,
  ) {}

  /** It needs no lease, so it can come on any replica, and while the call's own method is still running. */
  async settle(token: string, given: CallAnswer): Promise<{ runId: string; callId: string }> {
    const runId = runIdOfToken(token);
    if (!runId) throw new InputError('The token must be the 64 characters of a call.token.');
    checkAnswer(given, 'The outcome');
    const stored = await this.access.load(runId);
    const call = stored && allCallsOf(stored.state).findLast((one) => isSameToken(one.token, token));
    const notFound = (): RefusalError =>
      new RefusalError('not_found', 'No call has this token. Its run may have been deleted.');
    if (!call) throw notFound();

    const { header, state } = stored;
    const store = await this.access.storeFor(header);
    const settlement = { token, ...(await this.checked(given, call, state)) };
    const first = async (): Promise<Settlement | undefined> => countedOf(await store.settlements(runId, 0)).get(token);
    let kept = await first();
    if (!kept) {
      refuseIfEnded(call);
      if (!(await store.addSettlement(runId, settlement))) throw notFound();
      await this.wake(header);
      kept = await first();
    }
    if (kept && call.deferred && EFFECTS[call.effect].isIdempotent) await this.passToLaterTries(header, kept);
    if (!kept || !isSameJson(pick(kept, ['token', 'result', 'error']), settlement))
      throw new RefusalError('already_decided', `Call ${call.id} was already settled, with another outcome.`);
    return { runId, callId: call.id };
  }

  /** A later message may have sent an `unknown` call again, which then waits under the same token. */
  private async passToLaterTries(first: RunHeader, settlement: Settlement): Promise<void> {
    if (first.conversationId === undefined) return;
    const store = await this.access.storeFor(first);
    for await (const later of allRuns(store, { userId: first.userId, only: 'open' })) {
      if (later.conversationId !== first.conversationId || later.position <= first.position) continue;
      const stored = await this.access.load(later.id, first);
      const waits = (stored ? allCallsOf(stored.state) : []).some(
        (call) => takesSettlement(call) && isSameToken(call.token, settlement.token),
      );
      if (waits && (await store.addSettlement(later.id, settlement))) await this.wake(stored!.header);
    }
  }

  /** The facts for the owner's answers to client tools. If any one of them cannot be taken, none is. */
  async ofClient({ header, state }: StoredRun, asker: Owner, results: readonly ClientResult[]): Promise<Fact[]> {
    const facts: Fact[] = [];
    for (const { callId, ...answer } of results) {
      const call = findCall(state.calls, callId);
      if (!isOwnedBy(header, asker))
        throw new RefusalError('not_allowed', `Call ${cut(callId, 100)} can be answered only by the run's owner.`);
      if (call?.deferred)
        throw new RefusalError('not_allowed', `Call ${callId} is deferred, so only settle() can give its result.`);
      if (call?.waiting?.on !== 'client') {
        const open = waitingCalls(state.calls).flatMap((one) => (one.on === 'client' ? one.callId : []));
        throw new InputError(
          `No call ${quote(callId)} of this run asked its client. Those that wait are: ${listOf(open)}.`,
        );
      }
      if (call.answeredBy) throw new RefusalError('already_decided', `Call ${callId} was already answered.`);
      if (call.outcome || hasExpired(call.waiting)) throw noLongerWaits(call);
      facts.push(answerFact(call, await this.checked(answer, call, state), 'client'));
    }
    return facts;
  }

  private async checked({ result, error }: CallAnswer, call: CallRecord, state: RunState): Promise<CheckedAnswer> {
    const { tool, token } = call;
    if (error !== undefined) return errorAnswer(error, token);
    const { maxValueBytes } = this.restorer.limitsOf(state);
    return { result: withoutToken(await checkedResult(this.registry.find(tool), result, maxValueBytes), token) };
  }

  /** Only for speed: the store has marked the run as due, and a sweep would find it. */
  private async wake(header: RunHeader): Promise<void> {
    const { coordinator } = this.access;
    void this.claims.get(header.id)?.run?.mailbox?.read();
    if (header.status === 'running') coordinator.send({ type: 'settle', id: header.id });
    else if (isParked(header.status) || (await hasLateWork(this.access, header).catch(() => false)))
      await coordinator.enqueue([asDueRun(header)], 'first', this.capacity.runsPerUser).catch(() => undefined);
  }
}

/** A write in doubt takes a settlement however late. */
function refuseIfEnded(call: CallRecord): void {
  const { outcome, waiting, effect } = call;
  const isOver = outcome
    ? outcome.status !== 'unknown'
    : waiting?.on === 'settle' && hasExpired(waiting) && !EFFECTS[effect].isWrite;
  if (isOver) throw noLongerWaits(call);
}

function noLongerWaits({ id, outcome }: CallRecord): RefusalError {
  const { code = 'expired' } = outcome?.error ?? {};
  if (code === 'cancelled') return new RefusalError('run_ended', `Call ${id} no longer waits: it was cancelled.`);
  return new RefusalError(
    'already_decided',
    `Call ${id} no longer waits: it has ${outcome?.status === 'ok' ? 'succeeded' : code === 'expired' ? 'expired' : 'failed'}.`,
  );
}

export function checkClientResults(results: unknown): asserts results is ClientResult[] {
  if (!Array.isArray(results))
    throw new InputError('results must be a list of { callId, result } or { callId, error }.');
  const seen = new Set<unknown>();
  for (const [index, one] of results.entries()) {
    checkAnswer(one as unknown, `results[${index}]`, ['callId']);
    if (typeof one.callId !== 'string') throw new InputError(`results[${index}].callId must be the id of a call.`);
    if (seen.has(one.callId)) throw new InputError(`results[${index}] answers the same call again.`);
    seen.add(one.callId);
  }
}
