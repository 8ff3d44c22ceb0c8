import { Agent, OpenAIChatCompletionsModel, run, setTracingDisabled, tool } from '@openai/agents';
import OpenAI from 'openai';

setTracingDisabled(true);

export function create({ baseURL, model, tools, stream }) {
  const agent = new Agent({
    name: 'bench',
    model: new OpenAIChatCompletionsModel(new OpenAI({ baseURL, apiKey: 'mock' }), model),
    tools: tools.map(({ name, description, schema, handler }) =>
      tool({ name, description, parameters: schema, execute: handler }),
    ),
  });
  return async (question) => {
    const result = await run(agent, question, { stream });
    await result.completed;
    return result.finalOutput;
  };
}
