import { join } from 'node:path';
import fc from 'fast-check';
import { ModelError, ToolError } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, evaluate, memoryStore, runsPlan, scriptedModel, toCase } from 'nestjs-tool-orchestrator/testing';
import { from, lastValueFrom, Observable, throwError, toArray } from 'rxjs';
import { z } from 'zod';
import { boot, fields, read, tempFolder, write } from '../../support/boot.js';
import { aMinuteAgo, until } from '../../support/time.js';

const user = { id: 'u1' };
const PLACEHOLDER = /\[(?:email|phone|private):\w{6}\]/g;
const placeholdersIn = (value): string[] => [...new Set(JSON.stringify(value).match(PLACEHOLDER))];
const withoutIds = (text) => text.replace(/:\w{6}\]/g, ']');
const PEOPLE = [
  { id: 1, name: '张三', address: '5 "Elm" Road\nLeeds', age: 41, email: 'ann@x.com' },
  { id: 41, name: 'Bo', address: '9 Oak Lane', age: 7, email: 'bo@x.com' },
];
const people = read('people', () => PEOPLE, { private: ['result[*].address', 'result[*].name', 'result[*].age'] });
const bootPrivate = (more = {}) =>
  boot({ private: ['email', 'phone', /\bCUST-\d+/], tools: [people, read('echo'), write('save')], ...more });

/** Gives a reply in pieces of this size. */
const inPieces = (text, size) => text.match(new RegExp(`[^]{1,${size}}`, 'g')) ?? [];
const streamed = ({ text = '', calls = [] }: any, size) =>
  from<any[]>([
    ...inPieces(text, size).map((piece) => ({ type: 'text_delta', text: piece })),
    ...calls.flatMap(({ name, arguments: args }, index) =>
      inPieces(args, size).map((piece) => ({ type: 'call_delta', index, name, arguments: piece })),
    ),
    { type: 'reply', text, calls },
  ]);
const textOfDeltas = (events) => events.flatMap((event) => (event.type === 'text_delta' ? event.text : [])).join('');

it('lets no value out and no placeholder in, wherever values are planted and however the stream is cut', async () => {
  const word = fc.stringMatching(/^[a-z]{8}$/);
  const secrets = fc.record({
    email: word.map((name) => `Q${name}@mail.example.org`),
    phone: fc.integer({ min: 13_000_000_000, max: 19_999_999_999 }),
    address: fc
      .tuple(word, fc.constantFrom(' ', '"', '\\', '\n', '路', '$&'), word)
      .map(([a, b, c]) => `Z${a}${b}Y${c}`),
  });
  const glue = fc.constantFrom(' ', '\n', '是', '"', ': ', '(', '\t');
  let [now, out, got]: any[] = [];
  const keep = (args) => (got.push(args), 'ok');
  const { orchestrator } = await boot({
    store: memoryStore(),
    private: ['email', 'phone'],
    injectionGuard: true,
    limits: { maxHistoryChars: 5_000, maxResultChars: 1_500 },
    routing: { maxTools: 3, embedder: { embed: async (texts) => (out.push(texts), texts.map(() => [1, 0])) } },
    tools: [
      read('find', () => ({ ...now, note: now.text }), { private: ['result.address'] }),
      read('long', ({ pad }) => 'x'.repeat(pad) + ` ${now.text}`.repeat(40)),
      read('fails', () => Promise.reject(new ToolError(`No ${now.text} at /a?q=${encodeURIComponent(now.address)}`))),
      write('send', keep, { approval: { preview: () => Promise.reject(new ToolError(now.text)) } }),
      read('use', keep),
    ],
  });
  let count = 0;
  const property = fc.asyncProperty(
    secrets,
    glue,
    fc.integer({ min: 1, max: 9 }),
    fc.nat(80),
    async (values, gap, size, pad) => {
      [now, out, got] = [{ ...values, text: ['', ...Object.values(values), ''].join(gap) }, [], []];
      const script: any[] = [];
      const fallback = {
        stream: (request) => (
          out.push(request),
          streamed(request.tools.length ? script.shift()(request) : { text: `[] ${all(request)}` }, size)
        ),
      };
      const all = (request) => placeholdersIn(request.messages).join(gap);
      const model = {
        fallback,
        maxRetries: 0,
        stream: (request) => (out.push(request), throwError(() => new ModelError('model_unavailable', 'Down.'))),
      };
      const conversationId = String(++count);
      for (let message = 0; message < 5; message++) {
        script.push(
          (request) => (message === 0 ? callsTool('find') : callsTool('search_tools', { query: all(request) })),
          (request) => ({
            calls: [
              callsTool('use', { all: all(request) }),
              callsTool('fails'),
              callsTool('long', { pad }),
              callsTool('send'),
            ].flatMap(({ calls }) => calls),
          }),
          (request) => ({ text: `So ${all(request)}` }),
        );
        const question = `Mail${gap}${values.email}${gap}${values.phone}${gap}${message ? values.address : ''}`;
        const events: any[] = await lastValueFrom(
          orchestrator.stream(question, { user, model, conversationId }).pipe(toArray()),
        );
        const { text } = events.at(-1).run;
        expect([textOfDeltas(events), placeholdersIn([text, got])]).toEqual([text, []]);
        for (const value of Object.values(values))
          for (const shown of [text, got.at(-1).all]) expect(shown).toContain(String(value));
      }
      const sent = JSON.stringify(out);
      expect(sent).toContain('Write a summary');
      const parts = [
        values.email.slice(0, 5),
        String(values.phone).slice(0, 8),
        values.address.slice(0, 5),
        values.address.slice(-9),
      ];
      expect(parts.filter((part) => sent.includes(part))).toEqual([]);
      expect(placeholdersIn(out)).toHaveLength(3);
    },
  );
  await fc.assert(property, { seed: 32, numRuns: 30 });
});

it.each([
  ['+86 138-0013-8000, 8613800138000或１３８００１３８０００', '[phone], [phone]或[phone]'],
  ['+1 (415) 555-0134. +44 20 7946 0958', '[phone]. [phone]'],
  ['+14155550100 20 or +1\u00a0415\u2011555 0100 20, +49 30/1234567', '[phone] 20 or [phone] 20, [phone]'],
  ['138\u30000013\u30008000, 138.0013.8000 at 138.00138000', '[phone], [phone] at 138.00138000'],
  ['It said {"note":"to\\nCUST-12\\tann@x.com"}', 'It said {"note":"to\\n[private]\\…"}'],
  [
    'Call "+44 20 7946 0958\\n12 High St" or +44 20 7946 0958 - 24 hours',
    'Call "[phone]\\n12 High St" or [phone] - 24 hours',
  ],
  ['It said {"to":"ren\\u00e9@x.com"}', 'It said {"to":"ren\\…"}'],
  ['+49 30 / 1234567, +91 - 9876543210, +55 11 98765 - 4321', '[phone], [phone], [phone]'],
  ['ann@münchen.de /a?to=ann%40x.com', '[email] /a?to=[email]'],
  ['Order 202413800138000123 of 2024-01-02, +5 points', 'Order 202413800138000123 of 2024-01-02, +5 points'],
  ["邮箱是o'neil+a@mail.x.co.uk。 CUST-12", '邮箱是[email]。 [private]'],
])('shows %j as %j', async (question, shown) => {
  const model = scriptedModel(['Done.']);
  await (await bootPrivate()).orchestrator.run(question, { model });
  expect(withoutIds(model.requests[0]!.messages[0]!.content)).toBe(shown);
});

it('masks a short value only under its key, and gives a tool its type back', async () => {
  const age = write('age', undefined, { parameters: fields({ age: 'number' }) });
  const { play } = await bootPrivate({ tools: [people, age] });
  const { model, calls } = await play([
    callsTool('people'),
    ({ messages }) => callsTool('age', { age: JSON.parse(messages.at(-1).content)[0].age }),
  ]);
  const row = (id) => ({ id, name: '[private]', address: '[private]', age: '[private]', email: '[email]' });
  expect(JSON.parse(withoutIds(model.requests[1]!.messages.at(-1)!.content))).toEqual([row(1), row(41)]);
  expect([calls[1]!.result, JSON.stringify(model.requests[2]!.messages.slice(-2))]).toEqual([
    { age: 41 },
    expect.not.stringMatching(/\b41\b/),
  ]);
});

describe('the answer', () => {
  const answer = async (template, size, options = {}) => {
    const { orchestrator } = await bootPrivate();
    const stream = ({ messages }) =>
      streamed({ text: template.replaceAll('ID', placeholdersIn(messages)[0]!.slice(7, -1)) }, size);
    const events: any[] = await lastValueFrom(
      orchestrator.stream('a@x.com', { model: { stream }, ...options }).pipe(toArray()),
    );
    expect(textOfDeltas(events)).toBe(events.at(-1).run.text);
    return events.at(-1).run;
  };

  it.each([
    ['是[email:ID]，【email：ID】 \\[email:ID\\] email:ID', '是a@x.com，a@x.com a@x.com a@x.com'],
    [
      '[a](https://e.com)[email:ID] https://e.com [[email:ID]](/a)',
      '[a](https://e.com)a@x.com https://e.com [a@x.com](/a)',
    ],
    ['详见https://e.com/a，邮箱是[email:ID]。', '详见https://e.com/a，邮箱是 a@x.com。'],
    ...[
      'https://e.com/中?q=[email:ID]',
      '好，https://e.com/[email:ID]',
      '![](//e.com/，[email:ID])',
      '[x]: <https://e.com/，[email:ID]>',
      '[x]: <//e.com/ [email:ID]>',
      '![](<//e.com/ a) [email:ID]>)',
      '![](/a(b)[email:ID])',
      '<img src="//e/ [email:ID]">',
      'e.com/[email:ID]',
      '[email:ID].e.com',
    ].map((link) => [`${link} [email:ID]`, `${link.replace(':ID', '')} a@x.com`]),
  ])('%j becomes %j', async (template, expected) => {
    for (const size of [1, 2, 5, 100]) expect(withoutIds((await answer(template, size)).text)).toBe(expected);
  });

  it('stays JSON under "output"', async () => {
    const output = z.object({ url: z.string(), to: z.email() });
    expect((await answer('{"url":"https://e.com","to":"[email:ID]"}', 3, { output })).output.to).toBe('a@x.com');
  });
});

it('starts a read early with the real value, and never with a placeholder that it has not issued', async () => {
  const seen: any[] = [];
  const { orchestrator } = await bootPrivate({ tools: [read('look', (args) => seen.push(args))] });
  const stream = ({ messages }) =>
    new Observable<any>((subscriber) => {
      if (messages.length > 1) return subscriber.next({ type: 'reply', text: 'Done.', calls: [] });
      const calls = ['[email:aaaaaa]', placeholdersIn(messages)[0]].map((to) => ({
        name: 'look',
        arguments: JSON.stringify({ to }),
      }));
      streamed({ calls }, 3).subscribe((event) => event.type !== 'reply' && subscriber.next(event));
      void until(() => seen.length).then(() => subscriber.next({ type: 'reply', text: '', calls }));
    });
  const { calls } = await orchestrator.run('a@x.com', { model: { stream } });
  expect([seen, calls[0]!.error]).toEqual([
    [{ to: 'a@x.com' }],
    { code: 'invalid_arguments', message: expect.stringContaining('[email:aaaaaa] stands for no value') },
  ]);
});

it.each<any>([
  [{ args: { a: "${p.result[?@.email>'b'].id}" } }, false],
  [{ args: { a: '${p.result[?length(@.address)==10].id}' } }, false],
  [{ args: { a: '${p.result[?@.age<18].id}' } }, false],
  [{ when: [{ left: '${p.result[0].address}', op: 'contains', right: 'Elm' }] }, false],
  [{ forEach: '${p.result[*].email}', when: [{ left: 'x${item}', op: '<', right: 'xb' }] }, false],
  [{ tool: 'people', show: ["[?@.email>'b'].id"] }, false],
  [{ args: { a: "${p.result[?@.email=='EMAIL'].id}" } }, true],
  [
    {
      when: [
        { left: '${p.result[*].email}', op: 'contains', right: 'EMAIL' },
        { left: '${p.result[0].address}', op: 'not_empty' },
      ],
    },
    true,
  ],
  [{ when: [{ left: '${p.result[0].id}', op: '<', right: 5 }] }, true],
])('a model may send %j: %s', async (step, isAllowed) => {
  const { orchestrator } = await bootPrivate();
  const plan = ({ messages }) =>
    runsPlan([
      { id: 'p', tool: 'people', show: [] },
      JSON.parse(JSON.stringify({ tool: 'echo', ...step }).replace('EMAIL', messages[0].content)),
    ]);
  const { messages } = await orchestrator.run('bo@x.com', { model: scriptedModel([plan, 'Done.']) });
  const answer = messages.at(-2)!.content as string;
  expect([answer.includes('only be tested for equality'), /failed|skipped|cannot/.test(answer)]).toEqual([
    !isAllowed,
    !isAllowed,
  ]);
});

it('keeps its placeholders across a restart, and shows the approver and the store real values', async () => {
  const file = join(tempFolder(), 'runs.db');
  const start = async (turns) => {
    const model = scriptedModel(turns);
    return {
      model,
      ...(await bootPrivate({
        model,
        store: sqliteStore(file),
        tools: [people, write('ship', undefined, { approval: true })],
      })),
    };
  };
  const first = await start([
    callsTool('people'),
    ({ messages }) => callsTool('ship', { to: JSON.parse(messages.at(-1).content)[0].address }),
  ]);
  const { id, approvals } = await first.orchestrator.run('Ship.', { user, conversationId: 'c' });
  expect(approvals[0]!.args).toEqual({ to: PEOPLE[0]!.address });
  await first.close();

  const { orchestrator, model } = await start(['Shipped.', 'Yes.']);
  await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
  await orchestrator.run('To 张三 at 9 Oak Lane?', { user, conversationId: 'c' });
  expect(placeholdersIn(model.requests)).toEqual(placeholdersIn(first.model.requests));
  expect(JSON.stringify(model.requests)).not.toMatch(/Elm|Oak|张三/);
});

it('masks the results in a history that the caller keeps, under the same placeholders', async () => {
  const { orchestrator, play } = await bootPrivate();
  const first = await play([callsTool('people')]);
  const model = scriptedModel(['Yes.']);
  await orchestrator.run([...first.messages, { role: 'user', content: 'Sure?' }], { model });
  expect(model.requests[0]!.messages.slice(0, 3)).toEqual(first.model.requests[1]!.messages);
});

it("adds an assistant's patterns to the module's, also for a search of the tools", async () => {
  const asked: string[] = [];
  const routing = { maxTools: 1, ranker: { rank: (text) => (asked.push(text), []) } };
  const { orchestrator } = await bootPrivate({ routing, assistants: { default: { private: [/secret/i] } } });
  await orchestrator.selectTools('Secret a@x.com');
  expect(asked.map(withoutIds)).toEqual(['[private] [email]']);
});

it('keeps values whole in JSON that is text, in a filter, and in the forms that models make of a placeholder', async () => {
  const rows = [
    { name: "Pat O'Brien", note: JSON.stringify({ to: 'Mail:\nbob@x.com' }) },
    { name: 'Mark', note: 'Marketing' },
  ];
  const { play } = await bootPrivate({
    tools: [read('rows', () => rows, { private: ['result[*].name'] }), read('echo')],
  });
  const echoes = ({ messages }) => {
    const [name, email] = placeholdersIn(messages) as [string, string];
    return callsTool('echo', {
      found: `\${rows.result[?@.name=='${name}'].name}`,
      to: [email.toUpperCase(), email.replace(':', ': '), encodeURIComponent(email)],
    });
  };
  const { calls, model } = await play([callsTool('rows'), echoes]);
  expect(calls[1]!.result).toEqual({ found: ["Pat O'Brien"], to: ['bob@x.com', 'bob@x.com', 'bob%40x.com'] });
  expect(JSON.stringify(model.requests).match(/Brien|bob|Marketing/g)).toEqual(['Marketing', 'Marketing']);
});

it('refuses at boot a path that "returns" does not have', async () => {
  const tools = [read('one', undefined, { returns: fields({ name: 'string' }), private: ['result.nme'] })];
  await expect(boot({ tools })).rejects.toThrow(/private path 'result.nme'.*name/);
});

it.each([
  ['result.address', PEOPLE],
  ['result.data.address', { data: PEOPLE }],
  ['result[*].homes.address', [{ homes: [PEOPLE] }]],
  ['result[*].address', JSON.stringify(PEOPLE)],
  ['result.profile.address', PEOPLE.map((one) => ({ profile: JSON.stringify(one) }))],
])('hides %s, though the path lacks a [*] or leads into JSON text', async (path, result) => {
  const model = scriptedModel([callsTool('list'), 'Done.']);
  const { orchestrator } = await boot({ model, tools: [read('list', () => result, { private: [path] })] });
  await orchestrator.run('Go.');
  expect(placeholdersIn(model.requests[1].messages.at(-1))).toHaveLength(2);
  expect(JSON.stringify(model.requests)).not.toMatch(/Elm|Oak/);
});

it('says once that a path finds nothing', async () => {
  const { play, logs } = await boot({
    tools: [read('wrapped', () => ({ data: PEOPLE }), { private: ['result.address'] })],
  });
  await play([callsTool('wrapped'), callsTool('wrapped')]);
  expect(logs).toEqual([expect.stringMatching(/'result\.address' of wrapped finds nothing.* \{data:/)]);
});

it('still masks a value in an answer, once the run that read it has been deleted', async () => {
  const { orchestrator } = await bootPrivate({ store: memoryStore() });
  const ask = async (...turns) => {
    const model = scriptedModel(turns);
    await orchestrator.run('Go on.', { user, conversationId: 'c', model });
    return JSON.stringify(model.requests);
  };
  await aMinuteAgo(() => ask(callsTool('people'), 'Found.'));
  await ask(`It goes to ${PEOPLE[0]!.address}.`);
  expect(await orchestrator.deleteOldRuns({ olderThanMs: 30_000 })).toBe(1);
  expect(withoutIds(await ask('Yes.'))).toContain('It goes to [private].');
});

it("masks a sub-assistant's recorded answer in an evaluation", async () => {
  const { orchestrator, app } = await bootPrivate({
    assistants: {
      clerk: { tools: ['people'], model: scriptedModel([callsTool('people'), `At ${PEOPLE[0]!.address}.`]) },
    },
    subAssistants: [{ name: 'ask_clerk', assistant: 'clerk' }],
  });
  const [live, replay] = [0, 1].map(() => scriptedModel([callsTool('ask_clerk', { task: 'Where?' }), 'Done.']));
  const cases = JSON.parse(JSON.stringify([toCase(await orchestrator.run('Where?', { user, model: live }))]));
  await evaluate(app, { cases, user, model: replay });
  expect(withoutIds(JSON.stringify(replay!.requests))).toContain('At [private].');
});

it.each([
  ['an object', '{"street":"5 Elm Road","flat":7}', /Elm|flat\\*":7/],
  ['a list', '["5 Elm Road"]', /Elm/],
  ['a quotation', '"5 Elm Road"', /Elm/],
])("masks a path's value that is %s as JSON text, also where a tool has parsed it", async (_name, address, leak) => {
  const tools = [
    read('find', () => ({ address }), { private: ['result.address'] }),
    read('parse', () => JSON.parse(address)),
    read('echo'),
  ];
  const { play } = await bootPrivate({ tools });
  const passesItOn = ({ messages }) => callsTool('echo', JSON.parse(messages.at(-1).content));
  const { model, calls } = await play([callsTool('find'), passesItOn, callsTool('parse')]);
  expect(calls[1]!.result).toEqual({ address });
  expect(JSON.stringify(model.requests)).not.toMatch(leak);
});

it.each([
  ['{ "to" : "ann\\u0040x.com",\n  "n": 1.0 }', '{ "to" : "[email]",\n  "n": 1.0 }'],
  ['{"to":"ann@x.com","to":null}', '{"to":"[email]","to":null}'],
  ['[13800138000,110101199003074518]', '["[phone]",110101199003074518]'],
  ['{"2":"ann@x.com","1":{"bo@x.com":true}}', '{"2":"[email]","1":{"[email]":true}}'],
  ['{"__proto__":{"bo@x.com":1}}', '{"__proto__":{"[email]":1}}'],
  [`${'['.repeat(20_000)}"ann@x.com"${']'.repeat(20_000)}`, `${'['.repeat(20_000)}"[email]"${']'.repeat(20_000)}`],
])("changes nothing but the private values in a user's JSON (%#)", async (json, masked) => {
  const model = scriptedModel(['Done.']);
  await (await bootPrivate({ model })).orchestrator.run(json);
  expect(withoutIds(model.requests[0]!.messages.at(-1)!.content)).toBe(masked);
});

it.each([
  ['fails', { handler: () => Promise.reject(new ToolError('Sold out.')) }],
  ['is unknown', { handler: () => Promise.reject(new Error('reset')) }],
])('masks the paths of a workflow whose later step %s', async (_name, ship) => {
  const plan = { steps: [{ id: 'who', tool: 'find' }, { tool: 'ship' }] };
  const { play } = await bootPrivate({
    tools: [read('find', () => PEOPLE[1]), write('ship', undefined, ship)],
    workflows: [{ name: 'reship', private: ['result.who.address'], plan }],
  });
  const { model } = await play([callsTool('reship')]);
  expect(JSON.parse(withoutIds(model.requests[1]!.messages.at(-1)!.content)).result.who.address).toBe('[private]');
});

it("masks a padded value without its padding, and leaves out a message's private name", async () => {
  const find = read('find', () => ({ name: 'Ann Wong    ', note: 'For Ann Wong.' }), { private: ['result.name'] });
  const model = scriptedModel([callsTool('find'), 'Done.']);
  await (
    await bootPrivate({ model, tools: [find] })
  ).orchestrator.run([{ role: 'user', name: '13800138000', content: 'Hi.' }] as any);
  expect(JSON.stringify(model.requests)).not.toMatch(/Wong|13800138000/);
});

it('gives a number back as a number, unless the parameter is text', async () => {
  const row = { pay: 85_000.5, isVip: true, zip: '310000', total: 310_000, phone: 13_800_138_000 };
  const tools = [
    read('find', () => row, { private: ['result.pay', 'result.isVip', 'result.zip'] }),
    read('echo'),
    read('dial', undefined, { parameters: fields({ phone: 'string' }) }),
  ];
  const passesItOn = ({ messages }) => {
    const shown = JSON.parse(messages.at(-1).content);
    return [callsTool('echo', { ...shown, text: `Pay ${shown.pay}` }), callsTool('dial', { phone: shown.phone })];
  };
  const { calls } = await (await bootPrivate({ tools })).play([callsTool('find'), passesItOn]);
  expect(calls.slice(1).map(({ result }) => result)).toEqual([
    { ...row, total: '310000', text: 'Pay 85000.5' },
    { phone: '13800138000' },
  ]);
});

it('refuses at boot a pattern that could find only a whole field', () =>
  expect(boot({ private: [/^\d{17}[\dX]$/] })).rejects.toThrow('inside a sentence'));

it('masks the numbers in JSON text as they are written, and takes any depth or padding', async () => {
  const padded = Array.from({ length: 9 }).reduce<string>((inner) => `${JSON.stringify([inner])} `, 'Elm Road');
  const row = {
    card: '{"id":110101199003074518,"pay":12.50}',
    note: 'Pay 12.5 now',
    deep: `${'['.repeat(20_000)}${']'.repeat(20_000)}`,
    padded,
  };
  const paths = ['result.card.id', 'result.card.pay', 'result.deep', 'result.deep.street', 'result.padded'];
  const { model } = await (
    await bootPrivate({ tools: [read('find', () => row, { private: paths })], limits: { maxResultChars: 99_000 } })
  ).play([callsTool('find')]);
  expect(JSON.parse(withoutIds(model.requests[1]!.messages.at(-1)!.content))).toEqual({
    card: '{"id":"[private]","pay":"[private]"}',
    note: 'Pay [private] now',
    deep: '[private]',
    padded: '[private]',
  });
});

it.each([undefined, ['[*].address']])(
  "masks a plan's answer in a history that the caller keeps, with show %j",
  async (show) => {
    const { play, orchestrator } = await bootPrivate();
    const { messages } = await play([runsPlan([{ id: 'all', tool: 'people', show }])]);
    const model = scriptedModel(['Done.']);
    await orchestrator.run([...messages, { role: 'user', content: 'Thanks.' }], { model });
    expect([JSON.stringify(messages), JSON.stringify(model.requests)]).toEqual([
      expect.stringContaining('Oak'),
      expect.not.stringMatching(/Elm|Oak|张三/),
    ]);
  },
);

it('masks no other step of such a plan for one whose whole result is private', async () => {
  const tools = [read('pin', () => 'Zq-7781', { private: ['result'] }), read('item', () => 'Blue Widget')];
  const { play, orchestrator } = await bootPrivate({ tools });
  const { messages } = await play([
    runsPlan([
      { id: 'a', tool: 'pin' },
      { id: 'b', tool: 'item' },
    ]),
  ]);
  const model = scriptedModel(['Done.']);
  await orchestrator.run([...messages, { role: 'user', content: 'Zq-7781 for the Blue Widget.' }], { model });
  expect(withoutIds(model.requests[0]!.messages.at(-1)!.content)).toBe('[private] for the Blue Widget.');
});
