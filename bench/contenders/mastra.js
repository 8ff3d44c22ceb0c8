import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { Agent } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';

export function create({ baseURL, model, tools, stream }) {
  const agent = new Agent({
    id: 'bench',
    name: 'bench',
    instructions: 'Help.',
    model: createOpenAICompatible({ name: 'mock', baseURL, apiKey: 'mock' })(model),
    tools: Object.fromEntries(
      tools.map(({ name, description, schema, handler }) => [
        name,
        createTool({ id: name, description, inputSchema: schema, execute: handler }),
      ]),
    ),
  });
  return async (question) => (await agent[stream ? 'stream' : 'generate'](question, { maxSteps: 8 })).text;
}
