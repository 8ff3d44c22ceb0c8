import { mergeMap, Subject } from 'rxjs';
import { type Step, waitsFor } from '../plan/step.js';

export interface ScheduleOptions {
  maxParallel: number;
  /** True for a call that settled earlier, such as in another turn. */
  isSettled(id: string): boolean;
  /**
   * Settles the step, one way or another, or gives the steps that replace it. One of those has its id.
   * A step that does neither is held, with all that wait for it. It does not reject for a call that fails.
   */
  run(step: Step): Promise<Step[] | void>;
}

/** Runs each step the moment its own dependencies have settled. A waiting step holds no slot. It ends when no step can go further. */
export function schedule(steps: readonly Step[], options: ScheduleOptions): Promise<void> {
  return new Promise((resolve, reject) => {
    const ready$ = new Subject<Step>();
    const waitingOn = new Map<string, { step: Step; unsettled: number }[]>();
    let inFlight = 0;

    const release = (step: Step): void => {
      inFlight++;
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
      if (inFlight === 0) resolve();
    };
    const onSettled = (step: Step): void => {
      for (const waiter of waitingOn.get(step.id) ?? []) if (--waiter.unsettled === 0) release(waiter.step);
      waitingOn.delete(step.id);
    };
    const onRun = ([step, replacements]: [Step, Step[] | void]): void => {
      if (replacements) replacements.forEach(admit);
      else if (options.isSettled(step.id)) onSettled(step);
      inFlight--;
      endIfIdle();
    };

    // A promise settles on a fresh stack, so a long chain of instant steps cannot overflow it.
    const run = (step: Step): Promise<[Step, Step[] | void]> => options.run(step).then((steps) => [step, steps]);
    ready$.pipe(mergeMap(run, options.maxParallel)).subscribe({ next: onRun, error: reject });
    steps.forEach(admit);
    endIfIdle();
  });
}
