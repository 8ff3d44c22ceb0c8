// The least that any client must do: no validation, no guards, no handling of any fault.
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { z } from 'zod';

const agent = new Agent({ keepAlive: true, maxFreeSockets: Infinity });

function ask(url, body) {
  const message = { role: 'assistant', content: '', tool_calls: [] };
  const add = (frame) => {
    const delta = frame.startsWith('data: {') ? JSON.parse(frame.slice(6)).choices[0]?.delta : undefined;
    message.content += delta?.content ?? '';
    for (const { index, ...call } of delta?.tool_calls ?? []) {
      if (call.id) message.tool_calls[index] = call;
      else message.tool_calls[index].function.arguments += call.function.arguments;
    }
  };
  return new Promise((resolve, reject) => {
    const read = (response) => {
      let rest = '';
      response.setEncoding('utf8').on('end', () => resolve(message));
      response.on('data', (text) => {
        const frames = (rest + text).split('\n\n');
        rest = frames.pop();
        frames.forEach(add);
      });
    };
    const readWhole = (response) =>
      resolve(json(response).then(({ choices }) => ({ tool_calls: [], ...choices[0].message })));
    request(url, { method: 'POST', agent }, body.stream ? read : readWhole)
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}

export function create({ baseURL, model, tools, stream }) {
  const handlers = new Map(tools.map(({ name, handler }) => [name, handler]));
  const offered = tools.map(({ name, description, schema }) => ({
    type: 'function',
    function: { name, description, parameters: z.toJSONSchema(schema) },
  }));
  const answer = async ({ id, function: call }) => ({
    role: 'tool',
    tool_call_id: id,
    content: JSON.stringify(await handlers.get(call.name)(JSON.parse(call.arguments))),
  });
  return async (content) => {
    const messages = [{ role: 'user', content }];
    for (;;) {
      const reply = await ask(`${baseURL}/chat/completions`, { model, stream, messages, tools: offered });
      if (reply.tool_calls.length === 0) return reply.content;
      messages.push(reply, ...(await Promise.all(reply.tool_calls.map(answer))));
    }
  };
}
