import { AsyncResource } from 'node:async_hooks';
import { ReplaySubject } from 'rxjs';
import { CallInFlight, type CallScope, type Result } from '../../call/call-in-flight.js';
import type { CallDelta } from '../../model/model.js';
import { replyCallId } from '../../plan/compile/reply-graph.js';
import { type Step, waitsFor } from '../../plan/step.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { Notice } from '../../run/state/events.js';
import { plannedFact } from '../../run/steps/record-steps.js';
import { modelAsAuthor } from '../../run/steps/run-steps.js';
import type { CallRecord } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { logFailure } from '../../util/log.js';
import { Seat, Slots } from '../../util/slots.js';
import { StopSignal } from '../../util/stop-signal.js';
import { CallGuesser, isSameCall } from './guess.js';

const DROPPED = new CallFailure('cancelled', 'The finished reply does not hold this call.');

/** A read that has started. Nothing of it is recorded unless the finished reply holds the same call. */
interface StartedRead {
  call: CallInFlight;
  result: Promise<Result>;
  stop: StopSignal;
  /** What the run is to be told if it takes the read: the time at which the method was entered, and notices. */
  untold$: ReplaySubject<number | Notice>;
  isClaimed: boolean;
}

/** A cache of the reads that start while the model is still writing its reply. The real steps take from it. */
export class EarlyStarts {
  private readonly callerContext = new AsyncResource('orchestrator-reply');
  private readonly guessers = new Map<number, CallGuesser>();
  private readonly reads = new Map<string, StartedRead>();
  /** Resolves when a guess has ended, or has turned out not to start. */
  private readonly ends = new Map<string, Promise<void>>();
  /** Stops once no more reads may start. */
  private readonly closed = new StopSignal();
  private unread: CallDelta[] = [];
  private reading?: NodeJS.Immediate;
  private shared?: { calls: Map<string, CallRecord>; settled: CallRecord[]; slots: Slots };

  constructor(
    private readonly run: ActiveRun,
    private readonly turn: number,
  ) {}

  /** Pieces are read a moment later, so a reply that arrives all at once costs nothing here. */
  add(delta: CallDelta): void {
    if (this.closed.reason) return;
    this.unread.push(delta);
    // The pieces come from a shared connection, whose async context may be another caller's.
    this.reading ??= setImmediate(() => void this.callerContext.runInAsyncScope(() => this.read()).catch(this.report));
  }

  /** True if this step of the finished reply has started already. Ask about the steps in order. */
  claim(step: Step): boolean {
    const read = this.reads.get(step.id);
    if (!read) return false;
    return (read.isClaimed =
      isSameCall(read.call.step, step) && waitsFor(step).every((id) => this.reads.get(id)?.isClaimed));
  }

  /** Starts no more, and aborts the reads that no step has claimed. */
  private dropUnclaimed(): void {
    this.closed.stop(DROPPED);
    clearImmediate(this.reading);
    for (const [id, read] of this.reads) if (!read.isClaimed && this.reads.delete(id)) read.stop.stop(DROPPED);
  }

  dropAll(): void {
    for (const read of this.reads.values()) read.isClaimed = false;
    this.dropUnclaimed();
  }

  /** Early reads that still run must count against `maxParallel` first. They can only once their dependencies are recorded. */
  arrange(steps: readonly Step[]): Promise<Step[]> | undefined {
    const { reads, run } = this;
    this.dropUnclaimed();
    const ended = steps.filter(({ id }) => reads.get(id)?.call.endedAt !== undefined);
    const runningFirst = async (): Promise<Step[]> => {
      for (const step of ended) await run.runStep(step);
      return steps.toSorted((a, b) => Number(reads.has(b.id)) - Number(reads.has(a.id)));
    };
    return reads.size > 0 ? runningFirst() : undefined;
  }

  /** Makes the read the run's own. From now on, the run records what it does. */
  take({ id }: Step): Readonly<StartedRead> | undefined {
    const read = this.reads.get(id);
    this.reads.delete(id);
    read?.untold$.subscribe((told) =>
      typeof told === 'number' ? this.run.recordStart(read.call, told) : this.run.notify(told),
    );
    return read;
  }

  private async read(): Promise<void> {
    const { toolset, plans, limits } = this.run.settings;
    this.reading = undefined;
    for (const delta of this.unread.splice(0)) {
      const { index, name } = delta;
      if (!this.guessers.has(index))
        this.guessers.set(
          index,
          new CallGuesser(
            replyCallId(this.turn, index, this.run.state.thread),
            name,
            toolset,
            modelAsAuthor(this.run),
            plans,
          ),
        );
      for (const step of this.guessers.get(index)!.push(delta)) {
        if (this.run.state.callCount + this.ends.size >= limits.maxCalls) return;
        if (this.run.ask('mayHold', step.tool!)) continue;
        this.ends.set(step.id, this.startWhenReady(step).catch(this.report));
      }
    }
  }

  /** A read whose dependencies are not all `ok` is left to the real step, which knows what follows from that. */
  private async startWhenReady(step: Step): Promise<void> {
    const { maxParallel } = this.run.settings.limits;
    const { calls, slots } = (this.shared ??= {
      calls: new Map(this.run.calls),
      settled: [...this.run.settled],
      slots: new Slots(maxParallel),
    });
    const needed = waitsFor(step);
    for (const id of needed) await this.ends.get(id);
    if (!needed.every((id) => calls.get(id)?.outcome?.status === 'ok')) return;

    const seat = new Seat(slots);
    await seat.take({ stop: this.closed })?.catch(() => undefined);
    if (this.closed.reason || this.run.stop.reason) return;
    calls.set(step.id, { ...plannedFact(step, this.turn, 0), position: calls.size });
    await this.start(step).finally(() => seat.leave());
  }

  private async start(step: Step): Promise<void> {
    const { run } = this;
    const { calls, settled } = this.shared!;
    const [stop, untold$] = [new StopSignal(), new ReplaySubject<number | Notice>()];
    const scope: CallScope = {
      stop,
      bytes: run.bytes,
      calls,
      settled,
      notify: (notice) => untold$.next(notice),
      recordStart: ({ resolved }) => {
        if (!this.closed.reason)
          run.notify({ type: 'early_start', id: step.id, tool: step.toolName, args: resolved.args });
        untold$.next(Date.now());
      },
    };
    const call = new CallInFlight(step, run, undefined, scope);
    const ignoreStop = run.stop.onStop((reason) => stop.stop(reason));
    const read: StartedRead = { call, result: run.runCall(call), stop, untold$, isClaimed: false };
    this.reads.set(step.id, read);
    const outcome = await read.result.finally(ignoreStop);
    call.endedAt = Date.now();
    // For the references of the reads after it. A tool that needs approval is never guessed, so it cannot be waiting.
    settled.push(Object.assign(call.record, call.resolved, { outcome, endedAt: call.endedAt }));
  }

  private readonly report = (error: unknown): void =>
    logFailure(`An early start of run ${this.run.runId} failed`, error);
}
