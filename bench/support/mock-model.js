// A Chat Completions server in a process of its own, so that its CPU is not counted. The model's name is its script.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { SCRIPTS } from './scripts.js';

export async function startMockModel() {
  const child = fork(import.meta.filename, ['serve']);
  const [port] = await once(child, 'message');
  return {
    baseURL: `http://127.0.0.1:${port}/v1`,
    /** The requests and their bytes since the last call. */
    takeCounts: async () => (child.send('counts'), (await once(child, 'message'))[0]),
    stop: () => child.disconnect(),
  };
}

const USAGE = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };

const frame = (turn, choice, more) =>
  `data: ${JSON.stringify({ id: `chatcmpl-${turn}`, object: 'chat.completion.chunk', created: 1, model: 'mock', choices: choice ? [{ index: 0, finish_reason: null, ...choice }] : [], ...more })}\n\n`;

/** A token is taken as four characters. */
function framesOf({ calls = [], text: answer = '', chunkChars = 4 }, turn) {
  const pieces = (whole) => whole.match(new RegExp(`[^]{1,${chunkChars}}`, 'g')) ?? [];
  const deltas = calls.flatMap(([name, args], index) => [
    { tool_calls: [{ index, id: `call_${turn}_${index}`, type: 'function', function: { name, arguments: '' } }] },
    ...pieces(JSON.stringify(args)).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
  ]);
  return [
    ...[{ role: 'assistant', content: '' }, ...deltas, ...pieces(answer).map((content) => ({ content }))].map((delta) =>
      frame(turn, { delta }),
    ),
    `${frame(turn, { delta: {}, finish_reason: calls.length ? 'tool_calls' : 'stop' })}${frame(turn, undefined, { usage: USAGE })}data: [DONE]\n\n`,
  ];
}

function wholeReplyOf({ calls = [], text: content = null }, turn) {
  const tool_calls = calls.map(([name, args], index) => ({
    id: `call_${turn}_${index}`,
    type: 'function',
    function: { name, arguments: JSON.stringify(args) },
  }));
  const message = { role: 'assistant', content, ...(calls.length > 0 && { tool_calls }) };
  const choices = [{ index: 0, message, finish_reason: calls.length ? 'tool_calls' : 'stop' }];
  return JSON.stringify({
    id: `chatcmpl-${turn}`,
    object: 'chat.completion',
    created: 1,
    model: 'mock',
    choices,
    usage: USAGE,
  });
}

if (process.argv[2] === 'serve') {
  let counts = { requests: 0, bytes: 0 };
  const cached = new Map();

  async function answer(request, response) {
    const body = await text(request);
    counts.requests++;
    counts.bytes += Buffer.byteLength(body);
    const [, name] = /"model":\s*"([^"]+)"/.exec(body);
    const turn = body.split(/"role":\s*"assistant"/).length - 1;
    const { turns, firstTokenMs, tokenMs } = SCRIPTS[name];
    const isStreamed = /"stream":\s*true/.test(body);
    const key = `${name} ${turn} ${isStreamed}`;
    if (!cached.has(key)) cached.set(key, isStreamed ? framesOf(turns[turn], turn) : [wholeReplyOf(turns[turn], turn)]);

    if (firstTokenMs) await sleep(firstTokenMs);
    response.writeHead(200, { 'content-type': isStreamed ? 'text/event-stream' : 'application/json' });
    if (!tokenMs) return response.end(cached.get(key).join(''));
    const start = performance.now();
    for (const [index, piece] of cached.get(key).entries()) {
      await sleep(Math.max(0, start + index * tokenMs - performance.now()));
      response.write(piece);
    }
    response.end();
  }

  const server = createServer(
    { keepAliveTimeout: 60_000 },
    (request, response) => void answer(request, response).catch(() => response.destroy()),
  );
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 }, () => process.send(server.address().port));
  process.on('message', () => {
    process.send(counts);
    counts = { requests: 0, bytes: 0 };
  });
  process.on('disconnect', () => process.exit());
}
