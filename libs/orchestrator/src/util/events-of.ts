import { Observable } from 'rxjs';

/** The events of work that reports to a listener. It completes, or errors, as the work does. */
export function eventsOf<Event>(work: (emit: (event: Event) => void) => Promise<unknown>): Observable<Event> {
  return new Observable<Event>((subscriber) => {
    work((event) => subscriber.next(event)).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
  });
}
