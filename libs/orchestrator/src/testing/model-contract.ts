import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer, lastValueFrom, toArray } from 'rxjs';
import type { ChatModel, ModelEvent, ModelRequest, Reply } from '../model/model.js';
import { assertSame, type ContractTest } from './contract.js';

/** What the provider behind the model is to do: give this reply, report an error, or never answer. */
export type ModelScenario = { text: string; calls: { name: string; arguments: string }[] } | 'fails' | 'hangs';

const STOP_MS = 2_000;
const TEXT = { text: '订单已发货 😀\n"ok"', calls: [] };
const CALLS = {
  text: '',
  calls: [
    { name: 'get_order', arguments: '{"id":12345678901234567890}' },
    { name: 'get_order', arguments: '{"id":"上海"}' },
  ],
};

function newRequest(): ModelRequest {
  const parameters = { type: 'object', properties: { id: { type: 'string' } } };
  const call = { id: 'call_1', type: 'function', function: { name: 'get_order', arguments: '{"id":"1"}' } } as const;
  return {
    messages: [
      { role: 'system', content: 'Be brief.' },
      { role: 'user', content: 'Where are my orders?' },
      { role: 'assistant', content: null, tool_calls: [call] },
      { role: 'tool', tool_call_id: call.id, content: '"sent"' },
    ],
    tools: [{ type: 'function', function: { name: 'get_order', description: 'Get an order', parameters } }],
    maxReplyBytes: 1_000_000,
  };
}

function ask(model: ChatModel, request = newRequest(), signal = new AbortController().signal): Promise<ModelEvent[]> {
  return lastValueFrom(defer(() => model.stream(request, signal)).pipe(toArray()));
}

/** The one reply, which must come last, and the deltas that still count. */
function split(events: ModelEvent[]): { reply: Reply; deltas: ModelEvent[] } {
  const reply = events.at(-1);
  assert(
    reply?.type === 'reply' && events.filter(({ type }) => type === 'reply').length === 1,
    'A stream must end with its one reply.',
  );
  return { reply, deltas: events.slice(events.findLastIndex(({ type }) => type === 'text_withdrawn') + 1, -1) };
}

const TESTS: Record<string, [ModelScenario, (model: ChatModel) => Promise<void>]> = {
  'ends with one reply, whose text is that of its deltas': [
    TEXT,
    async (model) => {
      const { reply, deltas } = split(await ask(model));
      assertSame([reply.text, reply.calls], [TEXT.text, []]);
      assertSame(
        deltas.flatMap((delta) => (delta.type === 'text_delta' ? delta.text : [])).join('') || reply.text,
        reply.text,
      );
    },
  ],
  'gives calls in order, with their arguments as text and every digit kept': [
    CALLS,
    async (model) => {
      const { reply, deltas } = split(await ask(model));
      const withoutSpaces = (text: string): string => text.replace(/\s/g, '');
      assertSame(
        reply.calls.map(({ name, arguments: args }) => ({ name, arguments: withoutSpaces(args) })),
        CALLS.calls,
      );
      const pieces = deltas.filter((delta) => delta.type === 'call_delta');
      for (const [index, own] of Map.groupBy(pieces, (piece) => piece.index)) {
        assertSame(
          [own.at(-1)!.name, own.map((piece) => piece.arguments).join('')],
          [reply.calls[index]?.name, reply.calls[index]?.arguments],
        );
      }
    },
  ],
  "leaves the request as it is, since that is the run's history": [
    TEXT,
    async (model) => {
      const request = newRequest();
      await ask(model, request);
      assertSame(request, newRequest());
    },
  ],
  'errors when its provider fails': ['fails', (model) => assert.rejects(ask(model))],
  'stops when its signal aborts': [
    'hangs',
    async (model) => {
      const events = ask(model, newRequest(), AbortSignal.timeout(100)).catch((): ModelEvent[] => []);
      const seen = await Promise.race([events, sleep(STOP_MS, undefined, { ref: false })]);
      assert(
        seen?.every(({ type }) => type !== 'reply'),
        'The stream must error or complete, with no reply, once its signal aborts.',
      );
    },
  ],
};

/** What every `ChatModel` must do. `makeModel` gives one whose provider, a mock of yours, acts as the scenario says. */
export function modelContract(makeModel: (scenario: ModelScenario) => ChatModel | Promise<ChatModel>): ContractTest[] {
  return Object.entries(TESTS).map(([name, [scenario, test]]) => ({
    name,
    run: async () => test(await makeModel(structuredClone(scenario))),
  }));
}
