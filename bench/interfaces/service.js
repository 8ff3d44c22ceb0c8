// `OrchestratorService.run()`, with one feature turned on.
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { aiSdkModel } from '../../dist/esm/providers/ai-sdk/index.js';
import { create } from '../contenders/ours.js';

export const withAiSdkModel = (job) =>
  create(job, {
    model: aiSdkModel(createOpenAICompatible({ name: 'mock', baseURL: job.baseURL, apiKey: 'mock' })(job.model)),
  });

export const withHooks = (job) =>
  create(job, { hooks: [{ beforeModel: () => {}, afterModel: () => {}, aroundCall: (_call, next) => next() }] });

export const withWrites = (job) => create({ ...job, tools: job.tools.map((tool) => ({ ...tool, effect: 'write' })) });
