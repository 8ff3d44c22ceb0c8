import { Observable } from 'rxjs';
import { type ChatModel, type ModelEvent, wrapModel } from './model.js';

/** Takes back what was streamed of a reply that then failed, since a retry or a fallback starts it again. */
export function withWithdrawal(model: ChatModel): ChatModel {
  return wrapModel(
    model,
    (request, signal) =>
      new Observable<ModelEvent>((subscriber) => {
        let hasStreamed = false;
        return model.stream(request, signal).subscribe({
          next: (event) => {
            hasStreamed = true;
            subscriber.next(event);
          },
          error: (error: unknown) => {
            if (hasStreamed && !signal.aborted) subscriber.next({ type: 'text_withdrawn' });
            subscriber.error(error);
          },
          complete: () => subscriber.complete(),
        });
      }),
  );
}
