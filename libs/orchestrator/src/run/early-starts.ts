import { AsyncResource } from 'node:async_hooks';
import { Subject } from 'rxjs';
import { CallFailure } from '../core/errors.js';
import { logFailure } from '../core/log.js';
import { StopSignal } from '../core/stop-signal.js';
import type { CallDelta } from '../model/model.js';
import { CallGuesser, isSameCall } from '../plan/guess.js';
import { replyCallId } from '../plan/reply-graph.js';
import { type Step, waitsFor } from '../plan/step.js';
import type { ActiveRun, CallHost, RunSettings } from './active-run.js';
import { CallRunner } from './call-runner.js';
import { type Fact, type Notice, stamp } from './facts.js';
import { plannedFact } from './record-steps.js';
import { schedule } from './scheduler.js';
import { apply, type RunState } from './state.js';

const DROPPED = new CallFailure('cancelled', 'The finished reply does not hold this call.');

/** One read that runs before its reply is complete. What it does is held back until the run adopts it. */
class Guess implements CallHost {
  readonly stop = new StopSignal();
  readonly settings: RunSettings;
  readonly ended: Promise<void>;
  isClaimed = false;
  private heldBack?: (() => void)[] = [];

  constructor(
    readonly step: Step,
    readonly state: RunState,
    private readonly run: ActiveRun,
    turn: number,
  ) {
    this.settings = run.settings;
    const ignoreStop = run.stop.onStop((reason) => this.stop.stop(reason));
    this.ended = new CallRunner(this, turn).settle(step).then(ignoreStop);
  }

  get isSuspending(): boolean {
    return this.run.isSuspending;
  }

  record(fact: Fact): void {
    const at = Date.now();
    apply(this.state, stamp(fact, this.state.id, at));
    if (fact.type === 'call_started' && this.heldBack) {
      this.run.notify({ type: 'early_start', id: fact.id, tool: fact.tool, args: fact.args });
    }
    this.pass(() => this.run.record(fact, at));
  }

  notify(notice: Notice): void {
    const at = Date.now();
    this.pass(() => this.run.notify(notice, at));
  }

  adopt(): void {
    const { heldBack = [] } = this;
    this.heldBack = undefined;
    for (const release of heldBack) release();
  }

  private pass(release: () => void): void {
    if (!this.heldBack?.push(release)) release();
  }
}

/** Starts the reads of one reply while the model is still writing it, on a copy of the run's state. */
export class EarlyStarts {
  private readonly callerContext = new AsyncResource('orchestrator-reply');
  private readonly guessers = new Map<number, CallGuesser>();
  private readonly guesses = new Map<string, Guess>();
  private readonly steps$ = new Subject<Step>();
  private unread: CallDelta[] = [];
  private reading?: NodeJS.Immediate;
  private scratch?: RunState;
  private isClosed = false;

  constructor(
    private readonly run: ActiveRun,
    private readonly turn: number,
  ) {}

  /** Pieces are read a moment later, so a reply that arrives all at once costs nothing here. */
  add(delta: CallDelta): void {
    if (this.isClosed) return;
    this.unread.push(delta);
    this.reading ??= setImmediate(() => {
      try {
        this.read();
      } catch (error) {
        logFailure(`An early start of run ${this.run.state.id} failed`, error);
      }
    });
  }

  /** True if this step of the finished reply is running already. Ask about the steps in order. */
  claim(step: Step): boolean {
    const guess = this.guesses.get(step.id);
    if (!guess) return false;
    guess.isClaimed = isSameCall(guess.step, step) && waitsFor(step).every((id) => this.guesses.get(id)?.isClaimed);
    return guess.isClaimed;
  }

  /** Moves the claimed calls into the run and aborts the rest. Returns the ends of those that were claimed. */
  adopt(): Map<string, Promise<void>> {
    const claimed = new Map<string, Promise<void>>();
    for (const [id, guess] of this.guesses) {
      if (!guess.isClaimed) continue;
      this.guesses.delete(id);
      guess.adopt();
      claimed.set(id, guess.ended);
    }
    this.close();
    return claimed;
  }

  /** The reply is being asked for again. That one gets no early starts. */
  discard(): void {
    this.close();
    this.guesses.clear();
  }

  close(): void {
    this.isClosed = true;
    this.unread = [];
    clearImmediate(this.reading);
    for (const { stop } of this.guesses.values()) stop.stop(DROPPED);
  }

  private read(): void {
    const { catalog, plans, limits } = this.run.settings;
    const deltas = this.unread;
    [this.unread, this.reading] = [[], undefined];
    for (const delta of deltas) {
      const { index, name } = delta;
      if (!this.guessers.has(index))
        this.guessers.set(index, new CallGuesser(replyCallId(this.turn, index), name, catalog, plans));
      for (const step of this.guessers.get(index)!.push(delta)) {
        const scratch = (this.scratch ??= this.startScheduler());
        if (scratch.callCount >= limits.maxCalls) return;
        apply(scratch, stamp(plannedFact(step, this.turn, 0), scratch.id, 0));
        this.steps$.next(step);
      }
    }
  }

  private startScheduler(): RunState {
    const { run } = this;
    const scratch = { ...run.state, calls: new Map(run.state.calls) };
    const start = async (step: Step): Promise<void> => {
      if (this.isClosed) return;
      const guess = new Guess(step, scratch, run, this.turn);
      this.guesses.set(step.id, guess);
      await guess.ended;
    };
    schedule(this.steps$, {
      maxParallel: run.settings.limits.maxParallel,
      isSettled: (id) => scratch.calls.get(id)?.outcome !== undefined,
      // The pieces come from a shared connection, whose async context may be another caller's.
      run: (step) => this.callerContext.runInAsyncScope(start, undefined, step),
    }).subscribe({ error: (error) => logFailure(`An early start of run ${run.state.id} failed`, error) });
    return scratch;
  }
}
