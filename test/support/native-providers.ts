// Loopback mocks of three providers' own APIs, written from their documentation, behind their real AI SDK packages.
import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogle } from '@ai-sdk/google';
import { EventStreamCodec } from '@smithy/eventstream-codec';
import { refusals } from './boot.js';
import { frame, modelServer, responds } from './model-server.js';

/** `pause` holds back all that follows the first call. `stop` is the provider's own word. */
export interface Turn {
  signature?: string;
  text?: string;
  calls?: [string, string][];
  pause?: () => unknown;
  stop?: string;
}

const halves = (text) => [text.slice(0, 5), text.slice(5)];
const faultsOf = (rules) => Object.keys(rules).filter((rule) => !rules[rule]);
const alternates = (messages) => messages.every(({ role }, index) => (role === 'user') === (index % 2 === 0));
const hasPlainFields = (schema) =>
  Object.entries<any>(schema?.properties ?? {}).every(
    ([key, field]) => /^[\w.-]{1,64}$/.test(key) && hasPlainFields(field),
  );
const arePlainAndUnique = (ids) => new Set(ids).size === ids.length && ids.every((id) => /^[\w-]{1,64}$/.test(id));
let callCount = 0;

const anthropic = {
  create: (baseURL) => createAnthropic({ baseURL, apiKey: 'sk-ant-0123456789' })('claude-sonnet-4-6'),
  limited: responds(
    429,
    { type: 'error', error: { type: 'rate_limit_error', message: 'Slow down' } },
    { 'retry-after': '0' },
  ),
  tooLong: responds(400, {
    type: 'error',
    error: { type: 'invalid_request_error', message: 'prompt is too long: 213462 tokens > 200000 maximum' },
  }),
  filtered: 'refusal',
  faults({ messages, tools = [] }) {
    const blocks = messages.flatMap(({ content }) => content);
    return faultsOf({
      'roles alternate': alternates(messages),
      'no empty text': blocks.every(({ type, text }) => type !== 'text' || text.trim()),
      'plain, unique ids': arePlainAndUnique(blocks.filter(({ type }) => type === 'tool_use').map(({ id }) => id)),
      'signed thinking': blocks.every(({ type, signature }) => type !== 'thinking' || signature),
      'plain fields': tools.every(({ input_schema }) => hasPlainFields(input_schema)),
    });
  },
  async answer(response, { signature, text, calls = [], pause, stop }: Turn) {
    const send = (type, rest = {}) => response.write(`event: ${type}\n${frame({ type, ...rest })}`);
    let index = 0;
    const block = (content_block, ...deltas) => {
      send('content_block_start', { index, content_block });
      for (const delta of deltas) send('content_block_delta', { index, delta });
      send('content_block_stop', { index: index++ });
    };
    const usage = {
      input_tokens: 100,
      cache_read_input_tokens: 800,
      cache_creation_input_tokens: 100,
      output_tokens: 1,
    };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    send('message_start', {
      message: { id: 'msg_1', model: 'claude-sonnet-4-6', role: 'assistant', content: [], usage },
    });
    if (signature)
      block(
        { type: 'thinking', thinking: '' },
        { type: 'thinking_delta', thinking: 'Hm.' },
        { type: 'signature_delta', signature },
      );
    if (text) block({ type: 'text', text: '' }, { type: 'text_delta', text });
    for (const [at, [name, args]] of calls.entries()) {
      block(
        { type: 'tool_use', id: `toolu_${++callCount}`, name, input: {} },
        ...halves(args).map((partial_json) => ({ type: 'input_json_delta', partial_json })),
      );
      if (at === 0) await pause?.();
    }
    send('message_delta', {
      delta: { stop_reason: stop ?? (calls.length ? 'tool_use' : 'end_turn') },
      usage: { output_tokens: 50 },
    });
    send('message_stop');
    response.end();
  },
  signed: ({ messages }) => messages[1].content[0].signature,
  image: ({ messages }) => messages.at(-1).content[0].content[1].source.data,
};

const google = {
  create: (baseURL) => createGoogle({ baseURL, apiKey: 'AIza0123456789' })('gemini-3-flash-preview'),
  limited: responds(429, {
    error: {
      code: 429,
      message: 'You exceeded your current quota',
      status: 'RESOURCE_EXHAUSTED',
      details: [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '0.01s' }],
    },
  }),
  tooLong: responds(400, {
    error: {
      code: 400,
      message: 'The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).',
      status: 'INVALID_ARGUMENT',
    },
  }),
  filtered: 'RECITATION',
  faults: ({ contents }) =>
    faultsOf({
      'the first call of a step is signed': contents.every(({ parts }) => {
        const first = parts.find(({ functionCall }) => functionCall);
        return !first || first.thoughtSignature;
      }),
      'a response for each call': contents.every(
        ({ parts }, index) =>
          parts.filter(({ functionCall }) => functionCall).length ===
          (contents[index + 1]?.parts ?? []).filter(({ functionResponse }) => functionResponse).length,
      ),
    }),
  async answer(response, { signature, text, calls = [], pause, stop = 'STOP' }: Turn) {
    const send = (parts, rest = {}, usageMetadata?) =>
      response.write(frame({ candidates: [{ content: { role: 'model', parts }, ...rest }], usageMetadata }));
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (signature) send([{ text: 'Hm.', thought: true }]);
    if (text) send([{ text }]);
    for (const [at, [name, args]] of calls.entries()) {
      send([
        {
          functionCall: { name, args: JSON.parse(args) },
          thoughtSignature: at === 0 ? (signature ?? 'c2ln') : undefined,
        },
      ]);
      if (at === 0) await pause?.();
    }
    send(
      [{ text: '' }],
      { finishReason: stop },
      {
        promptTokenCount: 1_000,
        cachedContentTokenCount: 800,
        candidatesTokenCount: 30,
        thoughtsTokenCount: 20,
        totalTokenCount: 1_050,
      },
    );
    response.end();
  },
  signed: ({ contents }) => contents[1].parts.find(({ functionCall }) => functionCall).thoughtSignature,
  image: ({ contents }) => contents.at(-1).parts[0].functionResponse.parts[0].inlineData.data,
};

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);
const bedrock = {
  create: (baseURL) =>
    createAmazonBedrock({ baseURL, region: 'us-east-1', apiKey: 'key' })('us.anthropic.claude-sonnet-4-6'),
  limited: responds(
    429,
    { message: 'Too many tokens, please wait before trying again.' },
    { 'x-amzn-errortype': 'ThrottlingException' },
  ),
  tooLong: responds(
    400,
    { message: 'Input is too long for requested model.' },
    { 'x-amzn-errortype': 'ValidationException' },
  ),
  filtered: 'guardrail_intervened',
  faults({ messages, toolConfig }) {
    const blocks = messages.flatMap(({ content }) => content);
    const ids = blocks.flatMap(({ toolUse }) => toolUse?.toolUseId ?? []);
    return faultsOf({
      'roles alternate': alternates(messages),
      'no empty text': blocks.every(({ text }) => text === undefined || text.trim()),
      'calls only beside toolConfig': toolConfig || ids.length === 0,
      'plain, unique ids': arePlainAndUnique(ids),
      'plain fields': (toolConfig?.tools ?? []).every(({ toolSpec }) => hasPlainFields(toolSpec?.inputSchema.json)),
    });
  },
  async answer(response, { signature, text, calls = [], pause, stop }: Turn) {
    const send = (type, body) => {
      const names = { ':message-type': 'event', ':event-type': type, ':content-type': 'application/json' };
      const headers: any = Object.fromEntries(
        Object.entries(names).map(([name, value]) => [name, { type: 'string', value }]),
      );
      response.write(codec.encode({ headers, body: Buffer.from(JSON.stringify(body)) }));
    };
    let contentBlockIndex = 0;
    const block = (start, ...deltas) => {
      if (start) send('contentBlockStart', { contentBlockIndex, start });
      for (const delta of deltas) send('contentBlockDelta', { contentBlockIndex, delta });
      send('contentBlockStop', { contentBlockIndex: contentBlockIndex++ });
    };
    response.writeHead(200, { 'content-type': 'application/vnd.amazon.eventstream' });
    send('messageStart', { role: 'assistant' });
    if (signature) block(undefined, { reasoningContent: { text: 'Hm.' } }, { reasoningContent: { signature } });
    if (text) block(undefined, { text });
    for (const [at, [name, args]] of calls.entries()) {
      block(
        { toolUse: { toolUseId: `tooluse_${++callCount}`, name } },
        ...halves(args).map((input) => ({ toolUse: { input } })),
      );
      if (at === 0) await pause?.();
    }
    send('messageStop', { stopReason: stop ?? (calls.length ? 'tool_use' : 'end_turn') });
    send('metadata', {
      usage: {
        inputTokens: 100,
        cacheReadInputTokens: 800,
        cacheWriteInputTokens: 100,
        outputTokens: 50,
        totalTokens: 1_050,
      },
    });
    response.end();
  },
  signed: ({ messages }) => messages[1].content[0].reasoningContent.reasoningText.signature,
  image: ({ messages }) => messages.at(-1).content[0].toolResult.content[1].image.source.bytes,
};

export const NATIVE = { anthropic, google, bedrock };

/** Each request gets the next turn, or is handed to the next function. `connect` makes the package's model for this server. */
export async function nativeServer(provider, turns: (Turn | ((response, seen) => unknown))[]) {
  const server = await modelServer(
    turns.map((turn) => (response, seen) => {
      refusals.push(...provider.faults(seen.body));
      return typeof turn === 'function' ? turn(response, seen) : provider.answer(response, turn);
    }),
  );
  return { ...server, connect: () => provider.create(server.baseURL) };
}
