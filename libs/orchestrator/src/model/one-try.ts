import { Observable } from 'rxjs';
import { ModelError } from '../types/errors.js';
import { type ChatModel, type ModelEvent, wrapModel } from './model.js';

/** Fails a request on which the model has sent nothing for `timeoutMs`. It aborts any request that ends without a reply. */
export function withStallTimeout(model: ChatModel, timeoutMs: number): ChatModel {
  const advice = `The model sent nothing for ${timeoutMs} ms. If it is only slow, raise model.timeoutMs.`;
  return wrapModel(
    model,
    (request, signal) =>
      new Observable<ModelEvent>((subscriber) => {
        signal.throwIfAborted();
        const controller = new AbortController();
        const onAbort = (): void => subscriber.error(signal.reason);
        const watchdog = setTimeout(() => subscriber.error(new ModelError('model_timeout', advice)), timeoutMs);
        let hasReplied = false;
        signal.addEventListener('abort', onAbort);
        subscriber.add(() => {
          clearTimeout(watchdog);
          signal.removeEventListener('abort', onAbort);
          if (!hasReplied) controller.abort();
        });
        return model.stream(request, controller.signal).subscribe({
          next: (event) => {
            hasReplied ||= event.type === 'reply';
            watchdog.refresh();
            if (event.type !== 'keep_alive') subscriber.next(event);
          },
          error: (error: unknown) => subscriber.error(error),
          complete: () => subscriber.complete(),
        });
      }),
  );
}
