import type { Usage } from '../../../types/run.js';
import { withoutUndefined } from '../../../util/json.js';

const firstCount = (...values: unknown[]): number | undefined =>
  values.find((value): value is number => Number.isFinite(value));

/** A gateway may fill in one name with 0, and report the count under another. */
const anyCount = (...values: unknown[]): number | undefined => firstCount(...values.filter(Boolean), ...values);

/** Reads the names of Chat Completions, the Responses API, DeepSeek, Kimi, and the gateways to Claude. */
export function toUsage(wire: Record<string, any>): Usage {
  const input = wire.prompt_tokens_details ?? wire.input_tokens_details;
  const output = wire.completion_tokens_details ?? wire.output_tokens_details;
  const cachedTokens = anyCount(
    input?.cached_tokens,
    wire.prompt_cache_hit_tokens,
    wire.cached_tokens,
    wire.cache_read_input_tokens,
  );
  const cacheWriteTokens = anyCount(
    input?.cache_write_tokens,
    input?.cache_creation_input_tokens,
    input?.cache_creation_tokens,
    wire.cache_creation_input_tokens,
  );
  const [stated, ofCache] = [
    firstCount(wire.prompt_tokens, wire.input_tokens) ?? 0,
    (cachedTokens ?? 0) + (cacheWriteTokens ?? 0),
  ];
  // Claude's own count leaves the cache out, and some gateways pass it on so.
  const inputTokens = ofCache > stated ? stated + ofCache : stated;
  const outputTokens = firstCount(wire.completion_tokens, wire.output_tokens) ?? 0;
  return withoutUndefined({
    inputTokens,
    outputTokens,
    totalTokens: (ofCache > stated ? undefined : firstCount(wire.total_tokens)) ?? inputTokens + outputTokens,
    cachedTokens,
    cacheWriteTokens,
    reasoningTokens: firstCount(output?.reasoning_tokens),
  });
}
