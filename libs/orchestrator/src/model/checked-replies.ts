import { catchError, defer, isObservable, tap, throwError } from 'rxjs';
import { ModelError } from '../types/errors.js';
import { aListOf, aString, rule } from '../util/check-options.js';
import { messageOf } from '../util/text.js';
import { type ChatModel, type Reply, wrapModel } from './model.js';
import { saysTooLong } from './too-long.js';

const aTokenCount = rule('a number', Number.isFinite);
const someCalls = aListOf((call: any, place) => {
  aString(call?.name, `${place}.name`);
  aString(call.arguments, `${place}.arguments`);
});

/** For a model of the user's, whose replies are often a gateway's untyped JSON. A misnamed count would turn `maxTokens` off. */
export function withCheckedReplies(model: ChatModel): ChatModel {
  return wrapModel(model, (request, signal) => {
    const events$ = defer(() => {
      const given = model.stream(request, signal);
      rule('an Observable, such as from(generator)', isObservable)(given, "The result of the ChatModel's stream()");
      return given;
    });
    return events$.pipe(
      tap((event) => event.type === 'reply' && checkReply(event)),
      catchError((error: unknown) => throwError(() => (signal.aborted ? error : asModelError(error)))),
    );
  });
}

function checkReply({ text, calls, usage }: Reply): void {
  const place = "The ChatModel's reply";
  aString(text, `${place}.text`);
  someCalls(calls, `${place}.calls`);
  for (const count of usage ? (['inputTokens', 'outputTokens', 'totalTokens'] as const) : [])
    aTokenCount(usage![count], `${place}.usage.${count}`);
  if (usage?.cost !== undefined) aTokenCount(usage.cost, `${place}.usage.cost`);
}

/** So that the fallback takes over from any failure, and a prompt that is too long is made shorter. */
function asModelError(cause: unknown): ModelError {
  const known = cause instanceof ModelError ? cause : undefined;
  if (known && (known.problem || known.code === 'model_rate_limited')) return known;
  const message = messageOf(cause);
  if (saysTooLong(message)) return new ModelError('model_rejected', message, { cause, problem: 'too_long' });
  return known ?? new ModelError('model_failed', `The model failed: ${message}`, { cause });
}
