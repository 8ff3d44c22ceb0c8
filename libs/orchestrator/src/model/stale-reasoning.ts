import { catchError } from 'rxjs';
import { ModelError } from '../core/errors.js';
import { type Message, withoutProviderData } from '../core/messages.js';
import { type ChatModel, wrapModel } from './model.js';

const ABOUT_REASONING = /signature|thinking.{0,20}block|encrypted.content/i;

/**
 * For one run. A provider may bind signed reasoning to the prompt before it, and refuse it once the tools or a summary
 * have changed that. All the reasoning so far is then left out. What follows is bound to the new prompt, and is kept.
 */
export function withoutStaleReasoning(model: ChatModel): ChatModel {
  let staleCount = 0;
  const sent = (message: Message, index: number): Message =>
    message.role === 'assistant' && index < staleCount ? withoutProviderData(message) : message;
  const ask: ChatModel['stream'] = (request, signal) => {
    const messages = staleCount === 0 ? request.messages : request.messages.map(sent);
    return model.stream(staleCount === 0 ? request : { ...request, messages }, signal).pipe(
      catchError((error: unknown) => {
        const isRefused = error instanceof ModelError && error.code === 'model_rejected';
        if (!isRefused || !ABOUT_REASONING.test(error.message) || !messages.some((one) => 'origin' in one)) throw error;
        staleCount = messages.length;
        return ask(request, signal);
      }),
    );
  };
  return wrapModel(model, ask);
}
