import { Observable } from 'rxjs';
import type { KeepAlive, ModelEvent, Reply } from '../model/model.js';

export const KEEP_ALIVE: KeepAlive = { type: 'keep_alive' };

/** The events of one request: those that `ask` emits, and then its reply. */
export function eventsOfRequest(ask: (emit: (event: ModelEvent) => void) => Promise<Reply>): Observable<ModelEvent> {
  return new Observable<ModelEvent>((subscriber) => {
    ask((event) => subscriber.next(event)).then(
      (reply) => {
        subscriber.next(reply);
        subscriber.complete();
      },
      (error: unknown) => subscriber.error(error),
    );
  });
}
