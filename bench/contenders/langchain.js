import { ChatOpenAI } from '@langchain/openai';
import { createAgent, tool } from 'langchain';

export function create({ baseURL, model, tools, stream }) {
  const agent = createAgent({
    model: new ChatOpenAI({ model, apiKey: 'mock', configuration: { baseURL } }),
    tools: tools.map(({ name, description, schema, handler }) =>
      // It would take an array for a list of content blocks.
      tool(async (args) => JSON.stringify(await handler(args)), { name, description, schema }),
    ),
  });
  // With `streaming: true` and invoke(), it would download a tokeniser.
  return async (content) => {
    const input = { messages: [{ role: 'user', content }] };
    if (!stream) return (await agent.invoke(input)).messages.at(-1).text;
    let state;
    for await (const [mode, value] of await agent.stream(input, { streamMode: ['messages', 'values'] })) {
      if (mode === 'values') state = value;
    }
    return state.messages.at(-1).text;
  };
}
