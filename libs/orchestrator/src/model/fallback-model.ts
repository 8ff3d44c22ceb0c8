import { catchError, defer, type Observable } from 'rxjs';
import { ModelError } from '../types/errors.js';
import type { Usage } from '../types/run.js';
import { addUsage } from '../types/usage.js';
import { logWarning } from '../util/log.js';
import { type ChatModel, mapReply, type ModelEvent, type ModelRequest } from './model.js';

/** For one run: once the first model has failed, the second answers until the run ends. */
export class FallbackModel implements ChatModel {
  private firstFailure?: ModelError;
  private chosen?: ChatModel;

  constructor(
    private readonly first: ChatModel,
    private readonly second: () => ChatModel,
  ) {}

  get info(): ChatModel['info'] {
    return (this.chosen ?? this.first).info;
  }

  stream(request: ModelRequest, signal: AbortSignal): Observable<ModelEvent> {
    let wasted: Usage | undefined;
    const second$ = defer(() => (this.chosen ??= this.second()).stream(request, signal)).pipe(
      mapReply((reply) => (wasted ? { ...reply, usage: addUsage(wasted, reply.usage) } : reply)),
      catchError((error: unknown) => {
        if (!(error instanceof ModelError)) throw error;
        throw new ModelError(error.code, `${this.firstFailure!.message} Its fallback failed too: ${error.message}`, {
          cause: error,
          retryAfterMs: error.retryAfterMs,
          problem: error.problem ?? this.firstFailure!.problem,
          usage: addUsage(wasted, error.usage),
        });
      }),
    );
    if (this.firstFailure) return second$;
    return this.first.stream(request, signal).pipe(
      catchError((error: unknown) => {
        if (!(error instanceof ModelError)) throw error;
        logWarning(`Going on with model.fallback. ${error.message}`);
        this.firstFailure = error;
        wasted = error.usage;
        return second$;
      }),
    );
  }
}
