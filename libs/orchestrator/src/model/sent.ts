import { tap } from 'rxjs';
import type { ModelTry } from '../types/call-trace.js';
import { messageOf } from '../util/text.js';
import { type ChatModel, type ModelRequest, wrapModel } from './model.js';
/** On a request that the inspector may be watching. It hears of each try, as that leaves and if it fails. */
export const ON_TRY = Symbol('on try');

export type WatchedRequest = ModelRequest & { [ON_TRY]?: (tried: ModelTry) => void };

/** The `info` of the models that report their own tries, in their provider's form. */
export const reportsTries = new WeakSet<object>();

export function withReportedTries(model: ChatModel): ChatModel {
  return wrapModel(model, (request: WatchedRequest, signal) => {
    const { [ON_TRY]: report, messages, tools } = request;
    if (!report) return model.stream(request, signal);
    const { info } = model;
    if (!info || !reportsTries.has(info))
      report({ model: info?.name ?? 'custom', body: JSON.stringify({ messages, tools }) });
    return model
      .stream(request, signal)
      .pipe(tap({ error: (error: unknown) => signal.aborted || report({ error: messageOf(error) }) }));
  });
}
