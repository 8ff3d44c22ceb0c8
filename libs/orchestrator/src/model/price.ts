import { defer, tap } from 'rxjs';
import { attachmentsIn, withoutImages } from '../types/attachments.js';
import { ConfigurationError, ModelError } from '../types/errors.js';
import type { Usage } from '../types/run.js';
import {
  type ChatModel,
  mapReply,
  type ModelEvent,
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
function estimateUsage({ messages, tools }: ModelRequest, replyBytes: number): Usage {
  const images = messages.reduce((sum, message) => sum + attachmentsIn(message), 0);
  const inputTokens =
    Math.ceil(Buffer.byteLength(JSON.stringify([withoutImages(messages), tools])) / 3) + images * TOKENS_OF_IMAGE;
  const outputTokens = Math.ceil(replyBytes / 3);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}

function costOf(usage: Usage, { input, output, cachedInput = input, cacheWrite = input }: Price): number {
  const { inputTokens, outputTokens, totalTokens, cachedTokens = 0, cacheWriteTokens = 0 } = usage;
  const uncached = Math.max(0, inputTokens - cachedTokens - cacheWriteTokens);
  // Gemini and xAI bill reasoning as output, but count it only in the total.
  const billedOutput = Math.max(outputTokens, totalTokens - inputTokens);
  return (uncached * input + cachedTokens * cachedInput + cacheWriteTokens * cacheWrite + billedOutput * output) / 1e6;
}

/** A run's limits on tokens and money. */
export interface Budget {
  readonly limitsTokens: boolean;
  /** Throws if no further request may be made. */
  check(): void;
  /** Of a try that was paid for, and gave no reply. */
  noteWasted(usage: Usage): void;
}

/** Counts every try, since a provider also bills a reply that is empty, breaks off or is stopped. */
export function withMeter(model: ChatModel, price: Price | undefined, budget: Budget | undefined): ChatModel {
  if (!price && !budget?.limitsTokens) return model;
  return wrapModel(model, (request, signal) =>
    defer(() => {
      budget?.check();
      let [bytes, hasReplied] = [0, false];
      const counted = (reported: Usage | undefined): Usage => {
        const usage = reported?.totalTokens ? reported : estimateUsage(request, bytes);
        return price ? { ...usage, cost: costOf(usage, price) } : usage;
      };
      const wasted = (reported?: Usage): Usage => {
        const usage = counted(reported);
        budget?.noteWasted(usage);
        return usage;
      };
      return model.stream(request, signal).pipe(
        mapReply((reply) => {
          [bytes, hasReplied] = [bytesOfReply(reply), true];
          return { ...reply, usage: counted(reply.usage) };
        }),
        tap({
          next: (event) => {
            if (event.type.endsWith('_delta')) bytes += Buffer.byteLength(textOfDelta(event));
          },
          error: (error: unknown) => {
            if (!(error instanceof ModelError)) return;
            const wasRead = bytes > 0 || error.problem === 'empty' || error.code === 'model_timeout';
            if (wasRead || error.usage) error.usage = wasted(error.usage);
          },
          unsubscribe: () => {
            if (!hasReplied) wasted();
          },
        }),
      );
    }),
  );
}

const textOfDelta = (event: ModelEvent): string =>
  'arguments' in event ? event.arguments : 'text' in event ? event.text : '';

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
