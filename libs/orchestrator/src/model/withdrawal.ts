import { Observable } from 'rxjs';
import { type ChatModel, emptyReplyError, isEmptyReply, type ModelEvent, wrapModel } from './model.js';

/** Takes back what was streamed of a reply that then failed or was empty, since a retry or a fallback starts it again. */
export function withWithdrawal(model: ChatModel): ChatModel {
  return wrapModel(
    model,
    (request, signal) =>
      new Observable<ModelEvent>((subscriber) => {
        let hasStreamed = false;
        const fail = (error: unknown): void => {
          if (hasStreamed && !signal.aborted) subscriber.next({ type: 'text_withdrawn' });
          subscriber.error(error);
        };
        return model.stream(request, signal).subscribe({
          next: (event) => {
            if (event.type === 'reply' && isEmptyReply(event)) return fail(emptyReplyError(event));
            hasStreamed = true;
            subscriber.next(event);
          },
          error: fail,
          complete: () => subscriber.complete(),
        });
      }),
  );
}
