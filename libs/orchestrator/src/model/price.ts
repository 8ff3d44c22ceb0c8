import { tap } from 'rxjs';
import { attachmentsIn, withoutImages } from '../core/attachments.js';
import { ConfigurationError, ModelError } from '../core/errors.js';
import type { Usage } from '../core/run.js';
import {
  type ChatModel,
  mapReply,
  type ModelOptions,
  type ModelRequest,
  type Price,
  type Reply,
  wrapModel,
} from './model.js';

const TOKENS_OF_IMAGE = 1_500;

export const bytesOfReply = ({ text, calls }: Reply): number =>
  calls.reduce((sum, call) => sum + Buffer.byteLength(call.arguments), Buffer.byteLength(text));

/** A limit must hold on a server that reports no usage too. Three bytes a token suits both JSON and Chinese. */
export function estimateUsage({ messages, tools }: ModelRequest, reply: Reply): Usage {
  const images = messages.reduce((sum, message) => sum + attachmentsIn(message), 0);
  const inputTokens =
    Math.ceil(Buffer.byteLength(JSON.stringify([withoutImages(messages), tools])) / 3) + images * TOKENS_OF_IMAGE;
  const outputTokens = Math.ceil(bytesOfReply(reply) / 3);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}

function costOf(usage: Usage, { input, output, cachedInput = input, cacheWrite = input }: Price): number {
  const { inputTokens, outputTokens, totalTokens, cachedTokens = 0, cacheWriteTokens = 0 } = usage;
  const uncached = Math.max(0, inputTokens - cachedTokens - cacheWriteTokens);
  // Gemini and xAI bill reasoning as output, but count it only in the total.
  const billedOutput = Math.max(outputTokens, totalTokens - inputTokens);
  return (uncached * input + cachedTokens * cachedInput + cacheWriteTokens * cacheWrite + billedOutput * output) / 1e6;
}

export function withPrice(model: ChatModel, price: Price): ChatModel {
  const priced = (usage: Usage): Usage => ({ ...usage, cost: costOf(usage, price) });
  return wrapModel(model, (request, signal) =>
    model.stream(request, signal).pipe(
      mapReply((reply) => {
        const usage = reply.usage?.totalTokens ? reply.usage : estimateUsage(request, reply);
        return { ...reply, usage: priced(usage) };
      }),
      tap({ error: (error: unknown) => error instanceof ModelError && (error.usage &&= priced(error.usage)) }),
    ),
  );
}

/** A budget that one of the models could spend unseen would be no budget. */
export function requirePrice(model: ModelOptions | ChatModel | undefined, maxCost = Infinity, place = 'model'): void {
  if (!model || maxCost === Infinity) return;
  if (!model.price) {
    throw new ConfigurationError(
      `limits.maxCost needs ${place}.price, such as { input: 3, output: 15 } for a million tokens.`,
    );
  }
  requirePrice(model.fallback, maxCost, `${place}.fallback`);
}
