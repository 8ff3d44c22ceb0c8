import { lastValueFrom, Observable, tap } from 'rxjs';
import { resultOf } from '../../run/endings.js';
import type { Listener, RunEvent } from '../../run/state/events.js';
import type { Run } from '../../types/run.js';

/** The events of work that reports to a listener. It completes, or errors, as the work does. */
export function eventsOf(start: (listener: Listener) => Promise<unknown>): Observable<RunEvent> {
  return new Observable<RunEvent>((subscriber) => {
    start((event) => subscriber.next(event)).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
  });
}

/** The reverse: the run that some events end with. */
export async function resultAfter(events$: Observable<RunEvent>, listener?: Listener): Promise<Run> {
  const last = await lastValueFrom(events$.pipe(tap((event) => listener?.(event))));
  return resultOf((last as { run: Run }).run);
}
