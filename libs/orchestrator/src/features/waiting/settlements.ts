import { recordedArguments } from '../../call/arguments.js';
import { outcomeOfAnswer, outcomeWithoutAnswer } from '../../call/outcome.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { Fact, Stamped } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { type CallRecord, isWaiting } from '../../types/call-record.js';
import type { CallFailure } from '../../types/errors.js';
import type { AwaitedCall } from '../../types/run.js';
import { noteSize } from '../../util/sizes.js';
import { type CheckedAnswer, countedOf, isOwnResult, type Settlement } from './answer.js';

/** Whether a settlement with this call's token would change it: it waits, its method is running, or its wait ended in doubt. */
export const takesSettlement = ({ token, answeredBy, outcome }: CallRecord): boolean =>
  token !== undefined && !answeredBy && outcome?.status !== 'ok';

/** The same, or it was settled as not having happened, which its method may yet disprove by returning. */
export const mayChange = (call: CallRecord): boolean =>
  takesSettlement(call) || (call.answeredBy === 'settle' && !call.deferred && call.outcome?.status === 'failed');

function settlementOf(call: CallRecord, counted: ReadonlyMap<string, Settlement>): Settlement | undefined {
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
  return {
    type: 'call_settled',
    id: call.id,
    tool: call.tool,
    ...recordedArguments(call),
    outcome: outcomeOfAnswer(call, answer),
    answeredBy,
    startsUndo: (call.outcome && !answer.followsLaterTry) || undefined,
    bytes,
  };
}

export function unansweredFact(call: CallRecord, reason: CallFailure): Fact {
  return {
    type: 'call_settled',
    id: call.id,
    tool: call.tool,
    ...recordedArguments(call),
    outcome: outcomeWithoutAnswer(call, reason),
  };
}

/** For a run that has ended, whose own facts can hold no more. */
export function lateFacts({ id, calls, lastFactAt }: RunState, settlements: readonly Settlement[]): Stamped<Fact>[] {
  const counted = countedOf(settlements);
  return [...calls.values()].flatMap((call) => {
    const settlement = settlementOf(call, counted);
    return settlement
      ? { ...answerFact(call, settlement, 'settle'), endedAt: call.endedAt, runId: id, at: lastFactAt }
      : [];
  });
}

/** Brings a run what `settle()` has saved for it. Any process may save, but only the one that has the run records. */
export class Inbox {
  /** The run is about to park or end, with its calls as they stand now. */
  isClosed = false;
  /** How many settlements the run's facts hold. */
  seen: number;
  private all: Settlement[] = [];
  /** They stay, since a call that is sent again takes over its first try's token. */
  private readonly byToken = new Map<string, Settlement>();
  private reading: Promise<void> = Promise.resolve();

  constructor(private readonly run: ActiveRun) {
    this.seen = run.state.settlementsSeen ?? 0;
  }

  /** If the store is away, the run parks with settlements that it has not seen, and the store wakes it for them. */
  read(): Promise<void> {
    return (this.reading = this.reading.then(async () => {
      const news = await this.run.journal.settlements(this.all.length).catch(() => []);
      this.all = this.all.concat(news);
      if (news.length > 0) for (const [token, one] of countedOf(this.all)) this.byToken.set(token, one);
      await this.readInherited();
      this.deliver();
    }));
  }

  /** `settle()` passes on to a call that has taken a token over only once that call's start is saved. */
  private async readInherited(): Promise<void> {
    for (const { token, deferred, outcome } of this.run.calls.values()) {
      if (!deferred || outcome || token === undefined || this.has(token)) continue;
      const settlement = await this.run.inheritedSettlement(token).catch(() => undefined);
      if (settlement) this.byToken.set(token, settlement);
    }
  }

  has(token: string | undefined): boolean {
    return token !== undefined && this.byToken.has(token);
  }

  /** A call whose method is still running gets its settlement when that has ended. */
  deliver(): void {
    const { run, byToken } = this;
    if (this.isClosed || run.state.status !== 'running') return;
    let isEarly = false;
    for (const call of byToken.size > 0 ? run.calls.values() : []) {
      const settlement = settlementOf(call, byToken);
      if (!settlement) continue;
      if (!call.outcome && call.waiting?.on !== 'settle') isEarly = true;
      else {
        const fact = answerFact(call, settlement, 'settle');
        const wasWaiting = isWaiting(call);
        run.bytes.take(fact.bytes ?? 0);
        run.record(fact);
        if (wasWaiting) run.wake?.(call.id);
      }
    }
    if (!isEarly) this.seen = Math.max(this.seen, this.all.length);
  }
}
