import type { CallInFlight } from '../call/call-in-flight.js';
import { Ledger, type Ruling } from '../call/ledger/ledger.js';
import { fingerprintsOfSent } from '../call/ledger/sameness.js';
import type { CallRecord, Fingerprints } from '../core/call-record.js';
import { canonicalJson } from '../core/canonical-json.js';
import { EFFECTS } from '../core/effects.js';
import { isSameJson, parseOrUndefined } from '../core/json.js';
import type { AssistantMessage } from '../core/messages.js';
import type { Expansion } from '../plan/expand.js';
import type { ReplyGraph } from '../plan/reply-graph.js';
import { ReplyWrites } from '../plan/reply-writes.js';
import { isWrite, type Step } from '../plan/step.js';
import type { ActiveRun } from './active-run.js';

/** The ledger of one turn, with the writes of its reply. Most turns have no write, so both are made on first use. */
export class TurnLedger {
  private ledger?: Ledger;
  private writes?: ReplyWrites;

  constructor(
    private readonly run: ActiveRun,
    private readonly turn: number,
    private readonly graph: ReplyGraph,
  ) {}

  judge(call: CallInFlight): Ruling {
    const { calls, memory, state } = this.run;
    const earlierRuns = {
      inConversation: memory?.unknownWrites,
      inMessages: state.started!.unknownWrites,
      pending: memory?.pendingWrites,
      sinceDone: memory?.sinceDone,
    };
    this.ledger ??= new Ledger(calls, this.turn, earlierRuns, this.meansItsRepeats());
    return this.ledger.judge(call, this.replyWrites());
  }

  noteExpansion(expansion: Expansion): void {
    if (isWrite(expansion.rest)) this.replyWrites().noteExpansion(expansion);
  }

  noteWorkflow(id: string, steps: readonly Step[]): void {
    if (steps.some(isWrite)) this.replyWrites().noteWorkflow(id, steps);
  }

  /** A later run of the conversation must not start these. */
  heldWrites(): Fingerprints[] {
    return this.replyWrites()
      .held()
      .map(({ step, args }) => fingerprintsOfSent(step.tool!, args));
  }

  private replyWrites(): ReplyWrites {
    return (this.writes ??= new ReplyWrites(this.graph, this.run.calls, this.run.maxValueBytes));
  }

  /** A program does not stutter. A model has confirmed its equal writes once it sends the same ones again. */
  private meansItsRepeats(): boolean {
    const { calls, state, settings } = this.run;
    if (state.started!.plan !== undefined) return true;
    const wasTold = ({ turn, outcome }: CallRecord): boolean =>
      turn === this.turn - 1 && outcome?.error?.code === 'too_many_repeats';
    if (![...calls.values()].some(wasTold)) return false;

    const isRead = (name: string): boolean => !EFFECTS[settings.toolset.find(name)?.spec.effect ?? 'write'].isWrite;
    const writesOf = ({ tool_calls: all = [] }: AssistantMessage): string[] =>
      all
        .filter(({ function: { name } }) => !isRead(name))
        .map(({ function: { name, arguments: args } }) => canonicalJson([name, parseOrUndefined(args) ?? args]))
        .sort();
    const [told, resent] = state.messages.filter((message) => message.role === 'assistant').slice(-2);
    return isSameJson(writesOf(told!), writesOf(resent!));
  }
}
