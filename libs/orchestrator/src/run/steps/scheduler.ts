import { groupBy, mergeMap, type OperatorFunction, Subject } from 'rxjs';
import { hasLimit, type Step, waitsFor } from '../../plan/step.js';
import { Seat, Slots } from '../../util/slots.js';

export interface ScheduleOptions {
  maxParallel: number;
  /** True for a call that settled earlier, such as in another turn. */
  isSettled(id: string): boolean;
  /**
   * Settles the step, one way or another, or gives the steps that replace it. One of those has its id.
   * A step that does neither is held, with all that wait for it. It does not reject for a call that fails.
   */
  run(step: Step, seat?: Seat): Promise<Step[] | void>;
  /** Gets the function to call when a step that is held has been settled from outside. */
  onStart?(wake: (id: string) => void): void;
  /** Asked when no step can go further. The schedule ends once this has resolved and woken none. */
  lastLook?(): Promise<unknown> | undefined;
  /** Called at the very moment that it ends. */
  onEnd?(): void;
}

/** Runs each step the moment its own dependencies have settled. A waiting step holds no slot. It ends when no step can go further, and gives those that never started. */
export function schedule(steps: readonly Step[], options: ScheduleOptions): Promise<Step[]> {
  return new Promise((resolve, reject) => {
    const ready$ = new Subject<Step>();
    const waitingOn = new Map<string, { step: Step; unsettled: number }[]>();
    let inFlight = 0;
    let hasLooked = false;

    const release = (step: Step): void => {
      inFlight++;
      hasLooked = false;
      ready$.next(step);
    };
    const admit = (step: Step): void => {
      if (options.isSettled(step.id)) return;
      const unsettled = waitsFor(step).filter((id) => !options.isSettled(id));
      const waiter = { step, unsettled: unsettled.length };
      for (const id of unsettled) if (!waitingOn.get(id)?.push(waiter)) waitingOn.set(id, [waiter]);
      if (unsettled.length === 0) release(step);
    };
    const endIfIdle = (): void => {
      if (inFlight > 0) return;
      const look = hasLooked ? undefined : options.lastLook?.();
      if (!look) {
        options.onEnd?.();
        return resolve([...new Set([...waitingOn.values()].flat().map(({ step }) => step))]);
      }
      [inFlight, hasLooked] = [1, true];
      look.then(() => (inFlight--, endIfIdle()), reject);
    };
    const onSettled = (id: string): void => {
      const waiters = waitingOn.get(id) ?? [];
      waitingOn.delete(id);
      for (const waiter of waiters) if (--waiter.unsettled === 0) release(waiter.step);
    };
    const onRun = ([step, replacements]: [Step, Step[] | void]): void => {
      if (replacements) replacements.forEach(admit);
      else if (options.isSettled(step.id)) onSettled(step.id);
      inFlight--;
      endIfIdle();
    };

    ready$
      .pipe(steps.some(hasLimit) ? runInSeats(options) : runInOrder(options))
      .subscribe({ next: onRun, error: reject });
    options.onStart?.(onSettled);
    steps.forEach(admit);
    endIfIdle();
  });
}

type Running = OperatorFunction<Step, [Step, Step[] | void]>;

/** A promise settles on a fresh stack, so a long chain of instant steps cannot overflow it. */
function runInOrder(options: ScheduleOptions): Running {
  return mergeMap(
    (step) => options.run(step).then((steps): [Step, Step[] | void] => [step, steps]),
    options.maxParallel,
  );
}

/**
 * A call gives up its seat while it waits for a limit. No more than `maxParallel` calls of a tool get that far, since each
 * has passed its interceptors, and its `maxWaitMs` is running.
 */
function runInSeats(options: ScheduleOptions): Running {
  const seats = new Slots(options.maxParallel);
  const run = async (step: Step): Promise<Step[] | void> => {
    const seat = new Seat(seats);
    await seat.take();
    return options.run(step, seat).finally(() => seat.leave());
  };
  return (ready$) =>
    ready$.pipe(
      groupBy((step) => hasLimit(step) && step.toolName),
      mergeMap(runInOrder({ ...options, run })),
    );
}
