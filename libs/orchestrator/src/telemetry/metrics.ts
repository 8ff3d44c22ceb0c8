import type * as Api from '@opentelemetry/api';
import type { Usage } from '../types/run.js';

export type Operation = 'chat' | 'execute_tool' | 'invoke_agent';

/** Each count's name in the conventions, after `gen_ai.usage.` on a span and `gen_ai.client.inference.usage.` as a counter. */
export const TOKEN_COUNTS = [
  ['inputTokens', 'input_tokens'],
  ['outputTokens', 'output_tokens'],
  ['cachedTokens', 'cache_read.input_tokens'],
  ['cacheWriteTokens', 'cache_write.input_tokens'],
  ['reasoningTokens', 'reasoning.output_tokens'],
] as const;

const buckets = (first: number, factor: number, length: number): Api.MetricAdvice => ({
  explicitBucketBoundaries: Array.from({ length }, (_, n) => first * factor ** n),
});

/** The GenAI conventions' metrics. Their names are not stable yet, and many dashboards know only the two general ones. */
export class Metrics {
  private readonly durations: Record<Operation | 'any', Api.Histogram>;
  private readonly sizes: Record<'input' | 'output' | 'any', Api.Histogram>;
  private readonly counters: Api.Counter[];
  private readonly cost: Api.Counter;

  constructor(meter: Api.Meter) {
    const seconds = (name: string, advice = buckets(0.01, 2, 14)): Api.Histogram =>
      meter.createHistogram(`gen_ai.${name}.duration`, { unit: 's', advice });
    const tokens = (name: string): Api.Histogram =>
      meter.createHistogram(`gen_ai.client.${name}`, { unit: '{token}', advice: buckets(1, 4, 14) });
    this.durations = {
      chat: seconds('client.inference'),
      execute_tool: seconds('execute_tool'),
      invoke_agent: seconds('invoke_agent', buckets(0.1, 2, 13)),
      any: seconds('client.operation'),
    };
    this.sizes = {
      input: tokens('inference.operation.input_tokens'),
      output: tokens('inference.operation.output_tokens'),
      any: tokens('token.usage'),
    };
    this.cost = meter.createCounter('orchestrator.usage.cost');
    this.counters = TOKEN_COUNTS.map(([, name]) =>
      meter.createCounter(`gen_ai.client.inference.usage.${name}`, { unit: '{token}' }),
    );
  }

  recordDuration(operation: Operation, seconds: number, labels: Api.Attributes): void {
    this.durations[operation].record(seconds, labels);
    this.durations.any.record(seconds, labels);
  }

  recordUsage(usage: Usage, labels: Api.Attributes): void {
    for (const type of ['input', 'output'] as const) {
      this.sizes[type].record(usage[`${type}Tokens`], labels);
      this.sizes.any.record(usage[`${type}Tokens`], { ...labels, 'gen_ai.token.type': type });
    }
    if (usage.cost !== undefined) this.cost.add(usage.cost, labels);
    const withModality = { ...labels, 'gen_ai.token.modality': 'unknown' };
    for (const [index, [count]] of TOKEN_COUNTS.entries()) {
      if (usage[count] !== undefined) this.counters[index]!.add(usage[count], withModality);
    }
  }
}
