// What a provider with a prompt cache would charge for recorded conversations, as the catalogue of tools grows.
// --data names a folder with recorded/, as evals/cases/recorded.js reads it but with <name>.system.txt too,
// and routing/callnavi.tools.jsonl.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { generateText, jsonSchema, stepCountIs, tool } from 'ai';
import { readDataFolder } from '../../evals/support/data.js';
import { readRecordings } from '../../evals/support/recordings.js';
import { boot, memoryStore } from '../support/library.js';

const CACHED_PRICE = 0.1;
const CONVERSATIONS = 40;

/** Plays the recorded replies. Where the next call's tool has not been shown, it first asks for it, as a model must. */
class Provider {
  counts = { chars: 0, repeated: 0, calls: 0, shown: 0 };
  last = '';

  /** `turns` are the replies to come, and `results` what their calls give. */
  expect({ turns, results }) {
    Object.assign(this, { turns: [...turns], results: [...results] });
  }

  fetch = async (_url, { body }) => {
    const { tools, messages } = JSON.parse(body);
    const prompt = JSON.stringify([tools, messages]);
    let same = 0;
    while (same < prompt.length && prompt[same] === this.last[same]) same++;
    this.counts.chars += prompt.length;
    this.counts.repeated += same;
    this.last = prompt;

    const [{ text, calls }] = this.turns;
    const [call] = calls;
    const isListed = tools.some((one) => one.function.name === call?.name);
    const isShown = !call || isListed || prompt.includes(`{\\"name\\":\\"${call.name}\\",\\"description`);
    if (call && !this.hasSearched) this.counts.calls++;
    if (call && !this.hasSearched && isShown) this.counts.shown++;
    assert.ok(isShown || !this.hasSearched);
    this.hasSearched = !isShown;
    if (!isShown) return replyOf('', 'search_tools', JSON.stringify({ query: call.name }));
    this.turns.shift();
    if (!call || isListed) return replyOf(text, call?.name, call?.arguments);
    return replyOf(text, 'call_loaded_tool', `{"name":"${call.name}","arguments":${call.arguments}}`);
  };
}

let ids = 0;
function replyOf(content, name, args) {
  const calls = name && [{ id: `call_${++ids}`, type: 'function', function: { name, arguments: args } }];
  const message = { role: 'assistant', content, tool_calls: calls };
  return Response.json({ choices: [{ index: 0, message, finish_reason: calls ? 'tool_calls' : 'stop' }] });
}

/** Each contender gives the function that starts a conversation, which gives the one that sends a message. */
async function ours(provider, tools, system, store) {
  const model = { name: 'mock', baseURL: 'http://127.0.0.1/v1', stream: false, fetch: provider.fetch };
  const registered = tools.map((one) => ({ ...one, handler: () => provider.results.shift() }));
  const { orchestrator, close } = await boot({ model, system, store, limits: { maxTurns: 100 } }, registered);
  const start = (conversationId, history = []) =>
    store
      ? (question) => orchestrator.run(question, { user: { id: 1 }, conversationId })
      : async (content) => (history = (await orchestrator.run([...history, { role: 'user', content }])).messages);
  return Object.assign(start, { close });
}

function aiSdk(provider, given, system) {
  const model = createOpenAICompatible({ name: 'mock', baseURL: 'http://127.0.0.1/v1', fetch: provider.fetch })('mock');
  const toolOf = ({ description, parameters }) =>
    tool({ description, inputSchema: jsonSchema(parameters), execute: () => provider.results.shift() });
  const tools = Object.fromEntries(given.map((one) => [one.name, toolOf(one)]));
  return (_id, messages = []) =>
    async (content) => {
      messages.push({ role: 'user', content });
      const { responseMessages } = await generateText({ model, system, tools, messages, stopWhen: stepCountIs(100) });
      messages.push(...responseMessages);
    };
}

async function replay(conversations, create) {
  const provider = new Provider();
  const start = await create(provider);
  for (const { id, exchanges } of conversations) {
    const send = start(id);
    provider.last = '';
    for (const exchange of exchanges) {
      provider.expect(exchange);
      await send(exchange.question);
      assert.equal(provider.turns.length, 0);
    }
  }
  await start.close?.();
  const { chars, repeated, calls, shown } = provider.counts;
  return { bill: chars - repeated * (1 - CACHED_PRICE), repeated: repeated / chars, shown: shown / calls };
}

export async function bill(_mock, { data }) {
  if (!data) return console.log('It needs --data <folder>. The head of bench/cases/bill.js says what is in it.');
  const [{ name, tools: own, conversations: all }] = readRecordings(join(data, 'recorded'));
  const system = readFileSync(resolve(process.env.INIT_CWD ?? '', data, 'recorded', `${name}.system.txt`), 'utf8');
  const others = readDataFolder(join(data, 'routing'))
    .get('callnavi.tools')
    .map(({ returns: _returns, ...one }) => one);
  console.log('| Conversations | Tools | History | Repeated | Bill ÷ AI SDK | Called tool shown |');
  // The rules were chosen on the first set.
  for (const from of [0, CONVERSATIONS])
    for (const count of [0, 40, 200, others.length]) {
      const [tools, conversations] = [[...own, ...others.slice(0, count)], all.slice(from, from + CONVERSATIONS)];
      const peer = await replay(conversations, (provider) => aiSdk(provider, tools, system));
      for (const store of [memoryStore(), undefined]) {
        const got = await replay(conversations, (provider) => ours(provider, tools, system, store));
        const figures = [got.repeated, got.bill / peer.bill, got.shown].map((figure) => figure.toFixed(2));
        const set = `${from + 1} to ${from + CONVERSATIONS}`;
        console.log(`| ${[set, tools.length, store ? 'stored' : "caller's", ...figures].join(' | ')} |`);
      }
    }
}
