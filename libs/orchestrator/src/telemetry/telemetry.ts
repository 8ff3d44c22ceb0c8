import type * as Api from '@opentelemetry/api';
import type { CallInFlight, Result } from '../call/call-in-flight.js';
import { outcomeWhile } from '../features/waiting/waiting-calls.js';
import type { ModelRequest, Reply } from '../model/model.js';
import type { ActiveRun, Tracer } from '../run/active-run.js';
import type { Run, Usage } from '../types/run.js';
import type { Caller } from '../types/tool-context.js';
import { cut } from '../util/text.js';
import { Metrics, type Operation, TOKEN_COUNTS } from './metrics.js';

export interface TelemetryOptions {
  /** Puts each call's arguments and result on its span. Default: false. */
  content?: boolean;
}

const SCOPE = 'nestjs-tool-orchestrator';
const MOST_CONTENT_CHARS = 10_000;
const PROVIDERS: [RegExp, string][] = [
  [/\.azure\.com$/, 'azure.ai.openai'],
  [/\.openai\.com$/, 'openai'],
  [/\.deepseek\.com$/, 'deepseek'],
  [/\.anthropic\.com$/, 'anthropic'],
  [/\.mistral\.ai$/, 'mistral_ai'],
  [/\.googleapis\.com$/, 'gcp.gemini'],
  [/\.groq\.com$/, 'groq'],
  [/\.moonshot\.\w+$/, 'moonshot_ai'],
  // The AI SDK's packages give a name, and no host.
  [/bedrock/, 'aws.bedrock'],
  [/vertex/i, 'gcp.vertex_ai'],
  [/^google\.generative-ai/, 'gcp.gemini'],
];

/** `undefined` if the application has not installed `@opentelemetry/api`. */
export async function loadTelemetry(options: TelemetryOptions): Promise<Telemetry | undefined> {
  const api = await import('@opentelemetry/api').catch(() => undefined);
  return api && new Telemetry(api, options);
}

function usageAttributes(usage: Usage | undefined): Api.Attributes {
  const counts = TOKEN_COUNTS.map(([count, name]) => [`gen_ai.usage.${name}`, usage?.[count]]);
  return { ...Object.fromEntries(counts), 'orchestrator.usage.cost': usage?.cost };
}

/** Spans and metrics by the GenAI conventions. An error gives only its code, since its message can quote content. */
export class Telemetry implements Tracer {
  private metrics!: Metrics;
  private hasMeter = false;

  constructor(
    private readonly api: typeof Api,
    private readonly options: TelemetryOptions,
  ) {}

  /** A meter stays a no-op if it is made before the SDK is registered, which a provider of the application may do. */
  onModuleInit(): void {
    const { api } = this;
    const meter = api.metrics.getMeter(SCOPE);
    this.hasMeter = meter !== api.createNoopMeter();
    this.metrics = new Metrics(meter);
  }

  /** False while no SDK is registered: the API is often installed only because another package needs it. */
  get hasSdk(): boolean {
    const provider: Api.TracerProvider & Partial<Api.ProxyTracerProvider> = this.api.trace.getTracerProvider();
    return this.hasMeter || !provider.getDelegateTracer || provider.getDelegateTracer(SCOPE) !== undefined;
  }

  /** `work` is then part of the current span, in whatever async context it is called. */
  inCurrentTrace<T>(work: () => T): () => T {
    const { context } = this.api;
    const active = context.active();
    return () => context.with(active, work);
  }

  aroundRun({ state: { id, started }, caller }: ActiveRun, next: () => Promise<Run>): Promise<Run> {
    return this.trace(
      'invoke_agent',
      caller,
      () => ({}),
      async (span) => {
        span.setAttributes({ 'orchestrator.run.id': id, 'gen_ai.conversation.id': started?.options.conversationId });
        const run = await next();
        span.setAttributes({ 'orchestrator.run.status': run.status, ...usageAttributes(run.usage) });
        return run;
      },
    );
  }

  aroundModel(run: ActiveRun, request: ModelRequest, next: () => Promise<Reply>): Promise<Reply> {
    // Read at the end, when it is known whether the fallback answered.
    const labels = (): Api.Attributes => {
      const { name, host, provider: given = 'custom' } = run.model().info ?? {};
      const [, provider = host ?? given.split(/[. ]/)[0]] =
        PROVIDERS.find(([pattern]) => pattern.test(host ?? given)) ?? [];
      return {
        'gen_ai.provider.name': provider,
        ...(name && { 'gen_ai.request.model': name }),
        ...(host && { 'server.address': host }),
      };
    };
    return this.trace('chat', run.caller, labels, async (span) => {
      const reply = await next();
      const { usage, truncated, calls } = reply;
      const reason = truncated ? 'length' : calls.length ? 'tool_calls' : 'stop';
      span.setAttributes({ 'gen_ai.response.finish_reasons': [reason], ...usageAttributes(usage) });
      if (usage) this.metrics.recordUsage(usage, { 'gen_ai.operation.name': 'chat', ...labels() });
      return reply;
    });
  }

  traceCall(call: CallInFlight, next: () => Promise<Result>): Promise<Result> {
    const { id, toolName } = call.step;
    // A model can make up any number of names, and each would be a series of the metric.
    const tool = call.step.tool ? toolName : '_OTHER';
    let code: string | undefined;
    const labels = (): Api.Attributes => ({ 'gen_ai.tool.name': tool, ...(code && { 'error.type': code }) });
    return this.trace('execute_tool', call.caller, labels, async (span) => {
      const outcome = await next();
      const { status, attempts, result, error } = 'on' in outcome ? outcomeWhile(outcome) : outcome;
      if (status === 'failed' || status === 'unknown') code = error?.code;
      span.setAttributes({
        'gen_ai.tool.call.id': id,
        'gen_ai.tool.type': 'function',
        'orchestrator.call.requested_tool': call.step.tool ? undefined : cut(toolName, 200),
        'orchestrator.call.status': status,
        'orchestrator.call.attempts': attempts,
      });
      if (this.options.content && span.isRecording()) {
        const excerptOf = (value: unknown): string => cut(JSON.stringify(value ?? null), MOST_CONTENT_CHARS);
        span.setAttributes({
          'gen_ai.tool.call.arguments': excerptOf(call.resolved?.args),
          'gen_ai.tool.call.result': excerptOf(result),
        });
      }
      return outcome;
    });
  }

  /** `labels` are the few attributes that the metric has too. */
  private trace<T>(
    operation: Operation,
    { tenant }: Caller,
    labels: () => Api.Attributes,
    work: (span: Api.Span) => Promise<T>,
  ): Promise<T> {
    const { trace, SpanKind, SpanStatusCode } = this.api;
    const start = performance.now();
    const options = {
      kind: operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL,
      attributes: { 'gen_ai.operation.name': operation },
    };
    return trace.getTracer(SCOPE).startActiveSpan(operation, options, async (span) => {
      let failure: Api.Attributes | undefined;
      try {
        return await work(span);
      } catch (error) {
        failure = { 'error.type': (error as { code?: string }).code ?? '_OTHER' };
        throw error;
      } finally {
        const all: Api.Attributes = { ...options.attributes, ...labels(), ...failure };
        const subject = all['gen_ai.tool.name'] ?? all['gen_ai.request.model'];
        if (subject) span.updateName(`${operation} ${subject as string}`);
        if (all['error.type']) span.setStatus({ code: SpanStatusCode.ERROR });
        span.setAttributes({ ...all, 'orchestrator.tenant': tenant }).end();
        this.metrics.recordDuration(operation, (performance.now() - start) / 1_000, all);
      }
    });
  }
}
