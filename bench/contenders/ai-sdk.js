import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { stepCountIs, streamText, tool } from 'ai';

export function create({ baseURL, model: name, tools: given }) {
  const model = createOpenAICompatible({ name: 'mock', baseURL, apiKey: 'mock' })(name);
  const tools = Object.fromEntries(
    given.map(({ name: key, description, schema, handler }) => [
      key,
      tool({ description, inputSchema: schema, execute: handler }),
    ]),
  );
  return (prompt) => streamText({ model, prompt, tools, stopWhen: stepCountIs(8) }).text;
}
