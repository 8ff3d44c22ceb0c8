import OpenAI from 'openai';
import { z } from 'zod';

export function create({ baseURL, model, tools: given, stream }) {
  const { completions } = new OpenAI({ baseURL, apiKey: 'mock' }).chat;
  const tools = given.map(({ name, description, schema, handler, isChecked }) => ({
    type: 'function',
    function: {
      name,
      description,
      parameters: z.toJSONSchema(schema),
      parse: isChecked ? JSON.parse : (text) => schema.parse(JSON.parse(text)),
      function: handler,
    },
  }));
  return (content) =>
    completions.runTools({ model, stream, messages: [{ role: 'user', content }], tools }).finalContent();
}
