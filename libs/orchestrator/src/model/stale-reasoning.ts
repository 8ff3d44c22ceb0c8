import { catchError } from 'rxjs';
import { ModelError } from '../types/errors.js';
import { type Message, withoutProviderData } from '../types/messages.js';
import { digestOf } from '../util/portable-names.js';
import { type ChatModel, wrapModel } from './model.js';

const ABOUT_REASONING = /signature|thinking.{0,20}block|encrypted.content/i;

const digestOfMessage = (message: Message): string => digestOf(JSON.stringify(message), 32);

/**
 * For one run. A provider may bind signed reasoning to the prompt before it, and refuse it once the tools or a summary
 * have changed that. All the reasoning so far is then left out. What follows is bound to the new prompt, and is kept.
 */
export function withoutStaleReasoning(model: ChatModel): ChatModel {
  /** By their JSON, since a hook may copy the messages, and a summary move them. */
  const stale = new Set<string>();
  const sent = (message: Message): Message =>
    message.role === 'assistant' && stale.has(digestOfMessage(message)) ? withoutProviderData(message) : message;
  const ask: ChatModel['stream'] = (request, signal) => {
    const messages = stale.size === 0 ? request.messages : request.messages.map(sent);
    return model.stream(stale.size === 0 ? request : { ...request, messages }, signal).pipe(
      catchError((error: unknown) => {
        const isRefused = error instanceof ModelError && error.code === 'model_rejected';
        const signed = messages.filter((one) => one.role === 'assistant' && 'origin' in one);
        if (!isRefused || !ABOUT_REASONING.test(error.message) || signed.length === 0) throw error;
        for (const message of signed) stale.add(digestOfMessage(message));
        return ask(request, signal);
      }),
    );
  };
  return wrapModel(model, ask);
}
