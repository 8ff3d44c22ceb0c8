import { withoutUndefined } from '../../../core/json.js';
import type { Usage } from '../../../core/run.js';

const firstCount = (...values: unknown[]): number | undefined =>
  values.find((value): value is number => Number.isFinite(value));

/** Reads the names of Chat Completions, the Responses API, DeepSeek and Kimi. */
export function toUsage(wire: Record<string, any>): Usage {
  const inputTokens = firstCount(wire.prompt_tokens, wire.input_tokens) ?? 0;
  const outputTokens = firstCount(wire.completion_tokens, wire.output_tokens) ?? 0;
  const input = wire.prompt_tokens_details ?? wire.input_tokens_details;
  const output = wire.completion_tokens_details ?? wire.output_tokens_details;
  return withoutUndefined({
    inputTokens,
    outputTokens,
    totalTokens: firstCount(wire.total_tokens) ?? inputTokens + outputTokens,
    cachedTokens: firstCount(input?.cached_tokens, wire.prompt_cache_hit_tokens, wire.cached_tokens),
    cacheWriteTokens: firstCount(input?.cache_write_tokens, input?.cache_creation_input_tokens),
    reasoningTokens: firstCount(output?.reasoning_tokens),
  });
}
