import type { CallInFlight } from '../../../call/call-in-flight.js';
import { wasInterrupted } from '../../../call/outcome.js';
import type { Expansion } from '../../../plan/evaluate/expand.js';
import { isWrite, type Step } from '../../../plan/step.js';
import type { ActiveRun } from '../../../run/active-run.js';
import { type CallRecords, type Fingerprints, withChildRuns } from '../../../types/call-record.js';
import type { CallFailure } from '../../../types/errors.js';
import { runIdOfToken } from '../../../types/settle-token.js';
import { type Try, unknownStepsOf } from './earlier-tries.js';
import { Ledger, type Ruling, rulingAfterCrash } from './ledger.js';
import { ReplyWrites } from './reply-writes.js';
import { fingerprintsOfSent, WriteIndex } from './sameness.js';
import type { UnknownWrite } from './unknown-writes.js';

declare module '../../../run/active-run.js' {
  interface Turn {
    ledger?: TurnLedger;
  }
}

/** An undo may run when no turn does. */
export const ledgerOf = (run: ActiveRun): TurnLedger =>
  run.turn ? (run.turn.ledger ??= new TurnLedger(run)) : new TurnLedger(run);

/** The ledger of one turn, with the writes of its reply. Most turns have no write, so both are made on first use. */
export class TurnLedger {
  private ledger?: Ledger;
  private writes?: ReplyWrites;
  /** The workflows that earlier runs of the conversation left half done. */
  private halfDone?: WriteIndex<UnknownWrite>;
  /** The calls of those runs, which are read only if such a workflow is sent again. */
  private readonly earlierRuns = new Map<string, CallRecords | undefined>();

  constructor(private readonly run: ActiveRun) {}

  judge(call: CallInFlight): Ruling | Promise<Ruling> {
    if (wasInterrupted(call.record)) return rulingAfterCrash(call.record);
    // An undo belongs to one write, which has not been undone before, so it is never a repeat.
    if (call.record.undoes) return { action: 'run' };
    const judge = (): Ruling => this.opened().judge(call, this.replyWrites());
    const unread = this.unreadRunsFor(call);
    return unread.length > 0 ? this.read(unread).then(judge) : judge();
  }

  /**
   * Tells the earlier tries of a workflow that a late outcome must no longer undo them. One may have come just before,
   * so they are then read again.
   */
  async takeOver({ resolved }: CallInFlight): Promise<CallFailure | undefined> {
    const unknown = this.triesOf(resolved).flatMap(unknownStepsOf);
    for (const { token } of unknown)
      if (token) await this.run.journal.sendMail(runIdOfToken(token)!, { token, result: null, isLaterTry: true });
    if (unknown.length > 0) await this.read(this.runsOf(resolved));
    return this.opened().obstacleToWorkflow(resolved);
  }

  noteExpansion(expansion: Expansion): void {
    if (isWrite(expansion.rest)) this.replyWrites().noteExpansion(expansion);
  }

  noteWorkflow(steps: readonly Step[]): void {
    if (steps.some(isWrite)) this.replyWrites().noteWorkflow(steps);
  }

  /** A later run of the conversation must not start these. */
  heldWrites(): Fingerprints[] {
    return this.replyWrites()
      .held()
      .map(({ step, args }) => fingerprintsOfSent(step.tool!, args));
  }

  private opened(): Ledger {
    if (this.ledger) return this.ledger;
    const { calls, state, root } = this.run;
    const { unknownWrites: inConversation, pendingWrites: pending, sinceDone } = root.memory ?? {};
    const earlier = { inConversation, pending, sinceDone, inMessages: root.state.started!.unknownWrites };
    const isGivenPlan = state.started!.plan !== undefined;
    return (this.ledger = new Ledger(calls, this.run.turn!.number, earlier, (call) => this.triesOf(call), isGivenPlan));
  }

  private replyWrites(): ReplyWrites {
    return (this.writes ??= new ReplyWrites(this.run.turn!.graph, this.run.calls, this.run.maxValueBytes));
  }

  private runsOf(workflow: Fingerprints): string[] {
    this.halfDone ??= new WriteIndex(this.run.root.memory?.unknownWrites.filter(({ runs }) => runs));
    return this.halfDone.sameAs(workflow).flatMap(({ runs }) => runs!);
  }

  /** A resumed turn's ledger starts from all the workflows that have begun. */
  private unreadRunsFor({ resolved }: CallInFlight): string[] {
    if (!this.run.root.memory?.unknownWrites.length) return [];
    const begun = this.ledger ? [] : [...this.run.calls.values()].filter(({ hasSteps }) => hasSteps);
    return [resolved, ...begun].flatMap((call) => this.runsOf(call)).filter((id) => !this.earlierRuns.has(id));
  }

  private async read(ids: readonly string[]): Promise<void> {
    const { access, header, patiently } = this.run.journal.saved!;
    for (const id of new Set(ids))
      this.earlierRuns.set(
        id,
        await patiently(async () => {
          const stored = await access.load(id, header);
          return stored && withChildRuns(stored.state.calls);
        }),
      );
  }

  private triesOf(workflow: Fingerprints): Try[] {
    return this.runsOf(workflow).flatMap((id) => {
      const calls = this.earlierRuns.get(id);
      const workflows = new WriteIndex([...(calls?.values() ?? [])].filter(({ hasSteps }) => hasSteps));
      return workflows.sameAs(workflow).map((one) => ({ workflow: one, calls: calls! }));
    });
  }
}
