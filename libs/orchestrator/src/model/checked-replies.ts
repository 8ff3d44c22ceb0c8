import { isObservable, tap } from 'rxjs';
import { aListOf, aString, rule } from '../core/check-options.js';
import { type ChatModel, type Reply, wrapModel } from './model.js';

const aTokenCount = rule('a number', Number.isFinite);
const someCalls = aListOf((call: any, place) => {
  aString(call?.name, `${place}.name`);
  aString(call.arguments, `${place}.arguments`);
});

/** For a model of the user's, whose replies are often a gateway's untyped JSON. A misnamed count would turn `maxTokens` off. */
export function withCheckedReplies(model: ChatModel): ChatModel {
  return wrapModel(model, (request, signal) => {
    const events$ = model.stream(request, signal);
    rule('an Observable, such as from(generator)', isObservable)(events$, "The result of the ChatModel's stream()");
    return events$.pipe(tap((event) => event.type === 'reply' && checkReply(event)));
  });
}

function checkReply({ text, calls, usage }: Reply): void {
  const place = "The ChatModel's reply";
  aString(text, `${place}.text`);
  someCalls(calls, `${place}.calls`);
  for (const count of usage ? (['inputTokens', 'outputTokens', 'totalTokens'] as const) : [])
    aTokenCount(usage![count], `${place}.usage.${count}`);
}
