import { jest } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { context, metrics, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { RunLogger, ToolError, ToolHealthIndicator } from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { from } from 'rxjs';
import { boot, onTestEnd, read } from '../support/boot.js';
import { calls, chunk, modelServer, responds, streams } from '../support/model-server.js';

describe('OpenTelemetry', () => {
  async function traced(last, options = {}, runOptions = {}) {
    const spans = new InMemorySpanExporter();
    const measures = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
    const meters = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter: measures })] });
    context.setGlobalContextManager(new AsyncLocalStorageContextManager());
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }));
    metrics.setGlobalMeterProvider(meters);
    onTestEnd(() => [context, trace, metrics].forEach((api) => api.disable()));

    const tracer = trace.getTracer('app');
    const tools = [
      read('look', () => tracer.startSpan('query').end() ?? 'secret'),
      read('bad', () => Promise.reject(new ToolError('secret'))),
      read('strict', undefined, { parameters: { type: 'object', required: ['a'] } }),
    ];
    const { model } = await modelServer([calls(['look', { a: 'secret' }], ['bad', {}], ['strict', {}]), last]);
    const { orchestrator } = await boot({ model, tools, ...options });
    await tracer.startActiveSpan('request', (span) =>
      orchestrator
        .run('secret', runOptions)
        .catch(() => undefined)
        .then(() => span.end()),
    );
    await meters.shutdown();
    const all = spans.getFinishedSpans();
    const named = (name) => all.findLast((span) => span.name === name)!;
    const parentOf = (span) => all.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name;
    return { all, named, parentOf, metrics: measures.getMetrics().at(-1)?.scopeMetrics[0].metrics ?? [] };
  }
  const answer = streams(chunk({ content: 'secret' }, 'stop'), {
    usage: {
      prompt_tokens: 7,
      prompt_cache_hit_tokens: 4,
      completion_tokens_details: { reasoning_tokens: 1 },
      completion_tokens: 2,
    },
  });
  const contentOf = (all) => JSON.stringify(all.map(({ attributes, status, events }) => [attributes, status, events]));

  it('names the tenant, counts cost, and gives a span to a tool that does not exist', async () => {
    const price = { input: 1e6, output: 0 };
    const usage = { inputTokens: 2, outputTokens: 0, totalTokens: 2 };
    const model = scriptedModel(
      [
        { ...callsTool('made_up'), usage },
        { text: 'Sorry.', usage },
      ],
      { price },
    );
    const { all, named, metrics: measured } = await traced(answer, { model }, { user: { id: 1, tenantId: 'A' } });
    const own = all.filter(({ name }) => name !== 'request');
    expect(new Set(own.map(({ attributes }) => attributes['orchestrator.tenant']))).toEqual(new Set(['A']));
    expect(named('execute_tool _OTHER').attributes).toMatchObject({
      'orchestrator.call.requested_tool': 'made_up',
      'error.type': 'unknown_tool',
    });
    const cost = measured.find(({ descriptor }) => descriptor.name === 'orchestrator.usage.cost');
    expect(cost!.dataPoints).toMatchObject([{ value: 4 }]);
  });

  it('nests spans by the GenAI conventions, and records no content', async () => {
    const { all, named, parentOf, metrics: measured } = await traced(answer);
    expect(['query', 'execute_tool look', 'chat mock', 'invoke_agent'].map((name) => parentOf(named(name)))).toEqual([
      'execute_tool look',
      'invoke_agent',
      'invoke_agent',
      'request',
    ]);
    expect(named('chat mock')).toMatchObject({
      kind: SpanKind.CLIENT,
      attributes: { 'gen_ai.operation.name': 'chat', 'gen_ai.request.model': 'mock', 'gen_ai.usage.input_tokens': 7 },
    });
    expect(named('execute_tool bad')).toMatchObject({
      status: { code: SpanStatusCode.ERROR },
      attributes: { 'error.type': 'business_error' },
    });
    expect(named('execute_tool strict').attributes['error.type']).toBe('invalid_arguments');
    expect(contentOf(all)).not.toContain('secret');

    const sums = Object.fromEntries(
      measured.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints.map(({ value }: any) => value)]),
    );
    expect(sums).toMatchObject({
      'gen_ai.client.token.usage': [{ sum: 7 }, { sum: 2 }],
      'gen_ai.client.operation.duration': { length: 5 },
      'gen_ai.client.inference.usage.input_tokens': [7],
      'gen_ai.client.inference.usage.cache_read.input_tokens': [4],
      'gen_ai.client.inference.usage.reasoning.output_tokens': [1],
      'gen_ai.client.inference.operation.output_tokens': [{ sum: 2 }],
      'gen_ai.client.inference.duration': { length: 1 },
      'gen_ai.execute_tool.duration': { length: 3 },
      'gen_ai.invoke_agent.duration': { length: 1 },
    });
  });

  it('has a span for a read that starts early', async () => {
    const entered = Promise.withResolvers<void>();
    async function* reply({ messages }) {
      if (messages.at(-1).role === 'tool') return yield { type: 'reply', text: 'Done.', calls: [] };
      yield { type: 'call_delta', index: 0, name: 'early', arguments: '{"n":1}' };
      await entered.promise;
      yield { type: 'reply', text: '', calls: [{ name: 'early', arguments: '{"n":1}' }] };
    }
    const options = {
      model: { stream: (request) => from(reply(request)) },
      tools: [read('early', () => entered.resolve())],
    };
    expect((await traced(answer, options)).all.map(({ name }) => name)).toContain('execute_tool early');
  });

  it('marks a failed run with its code alone', async () => {
    const { all, named } = await traced(responds(400, { error: { message: 'secret' } }));
    expect([named('invoke_agent').attributes['error.type'], contentOf(all).includes('secret')]).toEqual([
      'model_rejected',
      false,
    ]);
  });

  it('records content when asked', async () => {
    expect(
      (await traced(answer, { telemetry: { content: true } })).named('execute_tool look').attributes[
        'gen_ai.tool.call.result'
      ],
    ).toBe('"secret"');
  });

  it('can be turned off', async () => {
    expect((await traced(answer, { telemetry: false })).all.map(({ name }) => name)).toEqual(['query', 'request']);
  });
});

it("puts the run's id in a tool's log lines", async () => {
  const logger = new RunLogger('Orders', { colors: false });
  const { orchestrator } = await boot({ tools: [read('t', () => logger.log('Looking'))] });
  const written = jest.spyOn(process.stdout, 'write').mockReturnValue(true);
  const { id } = await orchestrator.runPlan({ steps: [{ tool: 't' }] });
  logger.log('Outside');
  const lines = written.mock.calls.map(([line]) => line);
  written.mockRestore();
  expect(lines).toEqual([
    expect.stringContaining(`[Orders run=${id}] Looking`),
    expect.stringContaining('[Orders] Outside'),
  ]);
});

it('tells Terminus of an open breaker', async () => {
  const flaky = read('flaky', () => Promise.reject(new Error('down')), {
    resilience: { retry: false, breaker: { minCalls: 1 } },
  });
  const { app, call } = await boot({
    imports: [TerminusModule.forRoot({ logger: false })],
    tools: [flaky, read('fine')],
  });
  const check = (chosen?) =>
    app.get(HealthCheckService).check([() => app.get(ToolHealthIndicator).check('tools', chosen)]);
  await call('flaky');
  expect((await check()).status).toBe('ok');
  await call('flaky');
  await expect(check()).rejects.toMatchObject({ response: { error: { tools: { status: 'down', open: ['flaky'] } } } });
  expect((await check({ tools: ['fine'] })).status).toBe('ok');
});
