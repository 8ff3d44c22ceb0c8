import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { generateText, stepCountIs, streamText, tool } from 'ai';

export function settingsOf({ baseURL, model: name, tools: given }) {
  const model = createOpenAICompatible({ name: 'mock', baseURL, apiKey: 'mock' })(name);
  const tools = Object.fromEntries(
    given.map(({ name: key, description, schema, handler }) => [
      key,
      tool({ description, inputSchema: schema, execute: handler }),
    ]),
  );
  return { model, tools, stopWhen: stepCountIs(8) };
}

export function create(job) {
  const [settings, ask] = [settingsOf(job), job.stream ? streamText : generateText];
  return async (prompt) => (await ask({ ...settings, prompt })).text;
}
