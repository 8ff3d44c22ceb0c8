import { outcomeFact } from '../../call/record.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { Fact } from '../../run/state/facts.js';
import { allCallsOf, type CallRecord, isWaiting } from '../../types/call-record.js';
import type { AwaitedCall } from '../../types/run.js';
import { runIdOfToken } from '../../types/settle-token.js';
import { logFailure } from '../../util/log.js';
import { noteSize } from '../../util/sizes.js';
import { activeRunOf } from '../sub-assistant/tree.js';
import { type CheckedAnswer, countedOf, isOwnResult, outcomeOfAnswer, type Settlement } from './answer.js';

declare module '../../run/active-run.js' {
  interface ActiveRun {
    settlements?: Settlements;
    /** Called when a method of the run has returned late. */
    onLateOutcome?: () => void;
  }
}

/** Whether a settlement with this call's token would change it: it waits, its method is running, or its wait ended in doubt. */
export const takesSettlement = ({ token, answeredBy, outcome }: CallRecord): boolean =>
  token !== undefined && !answeredBy && outcome?.status !== 'ok';

/** The same, or it was settled as not having happened, which its method may yet disprove by returning. */
export const mayChange = (call: CallRecord): boolean =>
  takesSettlement(call) || (call.answeredBy === 'settle' && !call.deferred && call.outcome?.status === 'failed');

export function settlementOf(call: CallRecord, counted: ReadonlyMap<string, Settlement>): Settlement | undefined {
  const settlement = mayChange(call) ? counted.get(call.token!) : undefined;
  return settlement && (takesSettlement(call) || isOwnResult(settlement)) ? settlement : undefined;
}

/** The fact that gives a call its answer from outside. */
export function answerFact(
  call: CallRecord,
  answer: CheckedAnswer & Pick<Settlement, 'followsLaterTry'>,
  answeredBy: AwaitedCall['on'],
): Extract<Fact, { type: 'call_settled' }> {
  const bytes = answer.result === undefined ? undefined : noteSize(answer.result);
  const startsUndo = (call.outcome && !answer.followsLaterTry) || undefined;
  return { ...outcomeFact(call, outcomeOfAnswer(call, answer)), answeredBy, startsUndo, bytes };
}

/** As `OrchestratorService.settle()`, in the background. It works also once the run has ended, or is another process's. */
export function settleOwn(run: ActiveRun, settlement: Settlement): void {
  run.journal.sendMail(runIdOfToken(settlement.token)!, { ...settlement, isOwn: true }).then(
    () => run.mailbox?.read().then(run.root.onLateOutcome),
    (error: unknown) => logFailure(`A late outcome in run ${run.runId} could not be saved`, error),
  );
}

export async function hasSettlement(run: ActiveRun, token: string): Promise<boolean> {
  await run.mailbox?.read();
  return !!run.root.settlements?.has(token);
}

/** For a token that a call has taken over from an earlier run: what it was settled with there. */
export async function inheritedSettlement(run: ActiveRun, token: string): Promise<Settlement | undefined> {
  const firstRun = runIdOfToken(token);
  return firstRun === run.runId ? undefined : countedOf(await run.journal.readMail(0, firstRun)).get(token);
}

/** Gives a running run's calls the settlements that its mailbox has brought. */
export class Settlements {
  private all: Settlement[] = [];
  /** They stay, since a call that is sent again takes over its first try's token. */
  private readonly byToken = new Map<string, Settlement>();

  constructor(private readonly run: ActiveRun) {}

  async add(settlements: readonly Settlement[]): Promise<void> {
    this.all = this.all.concat(settlements);
    if (settlements.length > 0) for (const [token, one] of countedOf(this.all)) this.byToken.set(token, one);
    // `settle()` passes on to a call that has taken a token over only once that call's start is saved.
    for (const { token, deferred, outcome } of allCallsOf(this.run)) {
      if (!deferred || outcome || token === undefined || this.has(token)) continue;
      const settlement = await inheritedSettlement(this.run, token).catch(() => undefined);
      if (settlement) this.byToken.set(token, settlement);
    }
    this.deliver();
  }

  has(token: string | undefined): boolean {
    return token !== undefined && this.byToken.has(token);
  }

  /** A call whose method is still running gets its settlement when that has ended. */
  deliver(): void {
    const { run, byToken } = this;
    const mailbox = run.mailbox!;
    if (mailbox.isClosed || run.state.status !== 'running') return;
    let isEarly = false;
    for (const call of byToken.size > 0 ? allCallsOf(run) : []) {
      const settlement = settlementOf(call, byToken);
      if (!settlement) continue;
      const owner = activeRunOf(run, call.id);
      // A child that has just parked could not act on it. Its root then parks too, and is due at once.
      const isAsleep = owner ? owner.mailbox?.isClosed : run.turn;
      if (!call.outcome && (call.waiting?.on !== 'settle' || isAsleep)) isEarly = true;
      else {
        const fact = answerFact(call, settlement, 'settle');
        const wasWaiting = isWaiting(call);
        run.bytes.take(fact.bytes ?? 0);
        run.record(fact);
        if (wasWaiting) owner?.turn?.wake?.(call.id);
      }
    }
    if (!isEarly) mailbox.seen = Math.max(mailbox.seen, mailbox.count);
  }
}
