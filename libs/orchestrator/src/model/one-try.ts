import { Observable } from 'rxjs';
import { ModelError } from '../types/errors.js';
import { type ChatModel, emptyReplyError, isEmptyReply, type ModelEvent, wrapModel } from './model.js';

/**
 * Fails a try whose reply is empty, or on which the model has sent nothing for `timeoutMs`. A try that fails is aborted,
 * and what it has streamed is taken back, since a retry or a fallback starts the reply again.
 */
export function asOneTry(model: ChatModel, timeoutMs: number): ChatModel {
  const advice = `The model sent nothing for ${timeoutMs} ms. If it is only slow, raise model.timeoutMs.`;
  return wrapModel(
    model,
    (request, signal) =>
      new Observable<ModelEvent>((subscriber) => {
        signal.throwIfAborted();
        const controller = new AbortController();
        const onAbort = (): void => subscriber.error(signal.reason);
        let [hasStreamed, hasReplied] = [false, false];
        const fail = (error: unknown): void => {
          if (hasStreamed && !signal.aborted) subscriber.next({ type: 'text_withdrawn' });
          subscriber.error(error);
        };
        const watchdog = setTimeout(() => fail(new ModelError('model_timeout', advice)), timeoutMs);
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
            if (event.type === 'keep_alive') return;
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
