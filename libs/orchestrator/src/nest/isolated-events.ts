import { filter, map, Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import { innermost, type RunEvent } from '../run/state/events.js';
import { lazyCopy } from '../util/lazy-copy.js';
import { logFailure } from '../util/log.js';

/**
 * Events for the application's own code. Each subscriber gets a copy of its own, so it can change neither the run nor
 * what another subscriber sees, and what it throws is logged.
 */
export function isolated(events$: Observable<RunEvent>): Observable<RunEvent> {
  const isPublic = (event: RunEvent): boolean => innermost(event).type !== 'model_tried';
  return new GuardedObservable<RunEvent>((subscriber) =>
    events$.pipe(filter(isPublic), map(lazyCopy)).subscribe(subscriber),
  );
}

const report = (error: unknown): void => logFailure("A subscriber to a run's events failed", error);

function guarded<Args extends unknown[]>(
  observer: object,
  callback?: ((...args: Args) => unknown) | null,
): ((...args: Args) => void) | undefined {
  if (!callback) return undefined;
  return (...args) => {
    try {
      (callback.apply(observer, args) as Promise<unknown> | undefined)?.catch?.(report);
    } catch (error) {
      report(error);
    }
  };
}

/** RxJS throws a subscriber's error again from a timer, where it would end the process, and every other run with it. */
class GuardedObservable<T> extends Observable<T> {
  /** This is how `pipe()` makes its result, which so stays guarded. */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new GuardedObservable<R>(), { source: this, operator });
  }

  override subscribe(
    first?: Partial<Observer<T>> | ((value: T) => void) | null,
    onError?: ((error: any) => void) | null,
    onComplete?: (() => void) | null,
  ): Subscription {
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = first && typeof first === 'object' ? first : { next: first, error: onError, complete: onComplete };
    return super.subscribe({
      next: guarded(observer, observer.next),
      error:
        guarded(observer, observer.error) ??
        ((error) => logFailure("A run's events ended with an error that nothing handles", error)),
      complete: guarded(observer, observer.complete),
    });
  }
}
