import type { Usage } from './run.js';

const OPTIONAL_COUNTS = ['cachedTokens', 'reasoningTokens', 'cacheWriteTokens', 'cost'] as const;

export function addUsage(one: Usage, other: Usage | undefined): Usage;
export function addUsage(one: Usage | undefined, other: Usage | undefined): Usage | undefined;
export function addUsage(one: Usage | undefined, other: Usage | undefined): Usage | undefined {
  if (!one || !other) return one ?? other;
  const sum: Usage = {
    inputTokens: one.inputTokens + other.inputTokens,
    outputTokens: one.outputTokens + other.outputTokens,
    totalTokens: one.totalTokens + other.totalTokens,
  };
  for (const count of OPTIONAL_COUNTS) {
    if ((one[count] ?? other[count]) !== undefined) sum[count] = (one[count] ?? 0) + (other[count] ?? 0);
  }
  return sum;
}
