import { gzipSync } from 'node:zlib';
import { globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { OpenApiModule } from 'nestjs-tool-orchestrator/openapi';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { apiServer } from '../support/api-server.js';
import { boot, tempFolder } from '../support/boot.js';
import { sleep } from '../support/time.js';

const TEXT = { type: 'string' };
const object = (properties, more = {}) => ({ type: 'object', properties, ...more });
const json = (schema, type = 'application/json', more = {}) => ({ content: { [type]: { schema, ...more } } });
const documentOf = (paths, schemas = {}) => ({ openapi: '3.0.3', paths, components: { schemas } });
const byId = { parameters: [{ name: 'id', in: 'path', required: true, schema: TEXT }] };

async function bootApi(document, { answer, base = '/v1', ...source }: any = {}, options = {}) {
  const server = await apiServer(answer);
  const apis = { api: { document, baseURL: server.url + base, ...source } };
  const app = await boot({
    imports: [OpenApiModule.forRoot({ apis })],
    resilience: { retry: { delayMs: 1 } },
    ...options,
  });
  // As a model's call, whose bad arguments fail the call and not a plan.
  const call = async (name, args = {}, runOptions = {}): Promise<any> =>
    (await app.play([callsTool(name, args)], runOptions)).calls[0];
  return { ...app, call, server, last: () => server.requests.at(-1) };
}
const bootOne = (operation, source?, path = '/things', schemas?) =>
  bootApi(documentOf({ [path]: { post: { operationId: 'op', ...operation } } }, schemas), source);

describe('an operation', () => {
  it('is a tool with one flat object, an effect and a result', async () => {
    const key = { name: 'Idempotency-Key', in: 'header', schema: TEXT };
    const parameters = [
      key,
      { name: 'X-Admin', in: 'header', schema: TEXT },
      { name: 'dry', in: 'query', schema: { type: 'boolean' } },
    ];
    const pet = { $ref: '#/components/schemas/Pet' };
    const paths = {
      '/pets/{id}': {
        ...byId,
        get: { operationId: 'pets/get', summary: 'Get a pet', responses: { 200: json(pet) } },
        put: { operationId: 'putPet', parameters, requestBody: json(pet) },
        delete: {},
      },
    };
    const Pet = object(
      { serial: { ...TEXT, readOnly: true }, name: TEXT, friend: pet },
      { required: ['serial', 'name'] },
    );
    const { registry, call, last } = await bootApi(documentOf(paths, { Pet }), {
      answer: () => [200, '{"id":12345678901234567890}'],
    });
    expect(registry.list().map(({ name, effect, group }) => `${name} ${effect} ${group}`)).toEqual([
      'api_pets_get read api',
      'api_putPet idempotent-write api',
      'api_delete_pets_id write api',
    ]);
    expect(registry.toOpenAI()[0]!.function.description).toMatch(/^Get a pet\nReturns \{serial:string,name:string/);

    const done = await call('api_putPet', { id: 7, dry: 'true', name: '旺财', friend: { name: 'Rex' } });
    expect([done.result, last()]).toMatchObject([
      { id: '12345678901234567890' },
      {
        method: 'PUT',
        url: '/v1/pets/7?dry=true',
        body: '{"name":"旺财","friend":{"name":"Rex"}}',
        headers: { 'idempotency-key': done.idempotencyKey },
      },
    ]);
    expect((await call('api_putPet', { id: 7, name: 'a', 'X-Admin': 'yes' })).error.code).toBe('invalid_arguments');
  });

  const card = object(
    { type: { enum: ['card'] }, number: TEXT },
    { required: ['type', 'number'], additionalProperties: false },
  );
  const bank = object({ type: { enum: ['bank'] }, iban: TEXT }, { required: ['type', 'iban'] });
  const FORM = 'application/x-www-form-urlencoded';

  it.each<[string, object, object, string]>([
    ['whose names clash', json(object({ id: TEXT })), { body: { id: 'b' } }, '{"id":"b"}'],
    ['that is a list', json({ type: 'array', items: TEXT }), { body: ['a'] }, '["a"]'],
    ['of any fields', json({ type: 'object' }), { body: { a: 1 } }, '{"a":1}'],
    ['with allOf', json({ allOf: [object({ a: TEXT }), object({ b: TEXT })] }), { a: '1', b: 2 }, '{"a":"1","b":"2"}'],
    ['with oneOf', json({ oneOf: [card, bank] }), { type: 'card', number: '4' }, '{"type":"card","number":"4"}'],
    ['that is text', json(TEXT, 'text/plain'), { body: '# 你好' }, '# 你好'],
    [
      'that is a form',
      json(object({ To: TEXT, Url: { type: 'array' }, o: {} }), FORM),
      { To: '+1 &x=', Url: ['a', 'b'], o: { k: 1 } },
      'To=%2B1%20%26x%3D&Url=a&Url=b&o=%7B%22k%22%3A1%7D',
    ],
    [
      'that is a deep form',
      json(object({ m: {} }), FORM, { encoding: { m: { style: 'deepObject' } } }),
      { m: { a: [{ b: 1 }] } },
      'm%5Ba%5D%5B0%5D%5Bb%5D=1',
    ],
  ])('sends a body %s', async (_name, requestBody, args, body) => {
    const { call, last } = await bootOne({ ...byId, requestBody }, {}, '/things/{id}');
    expect([(await call('api_op', { id: 'a', ...args })).error, last().body]).toEqual([undefined, body]);
  });

  it('checks a oneOf, and sends a multipart form that a real parser reads', async () => {
    expect(
      (
        await (
          await bootOne({ requestBody: json({ oneOf: [card, bank] }) })
        ).call('api_op', { type: 'card', iban: 'x' })
      ).error.code,
    ).toBe('invalid_arguments');
    const { call, last } = await bootOne({
      requestBody: json(object({ note: TEXT, scan: { ...TEXT, format: 'binary' } }), 'multipart/form-data'),
    });
    await call('api_op', { note: 'a\n--b 你' });
    expect([...(await new Response(last().body, { headers: last().headers }).formData())]).toEqual([
      ['note', 'a\n--b 你'],
    ]);
  });

  // The examples of the specification's table of styles.
  it.each<[string, string, boolean, string, string]>([
    ['path', 'simple', false, '/blue,black', '/R,100,G,200'],
    ['path', 'simple', true, '/blue,black', '/R=100,G=200'],
    ['path', 'label', false, '/.blue,black', '/.R,100,G,200'],
    ['path', 'label', true, '/.blue.black', '/.R=100.G=200'],
    ['path', 'matrix', false, '/;color=blue,black', '/;color=R,100,G,200'],
    ['path', 'matrix', true, '/;color=blue;color=black', '/;R=100;G=200'],
    ['query', 'form', false, '/?color=blue,black', '/?color=R,100,G,200'],
    ['query', 'form', true, '/?color=blue&color=black', '/?R=100&G=200'],
    ['query', 'spaceDelimited', false, '/?color=blue%20black', '/?color=R%20100%20G%20200'],
    ['query', 'pipeDelimited', false, '/?color=blue%7Cblack', '/?color=R%7C100%7CG%7C200'],
  ])('writes a %s in the style %s, explode %s', async (place, style, explode, ...urls) => {
    const { call, server } = await bootOne(
      { parameters: [{ name: 'color', in: place, style, explode }] },
      { base: '' },
      place === 'path' ? '/{color}' : '/',
    );
    for (const color of [['blue', 'black'], { R: 100, G: 200 }]) await call('api_op', { color });
    expect(server.requests.map(({ url }) => url)).toEqual(urls);
  });

  it('is configured by its name, or is named in the log if it cannot be a tool', async () => {
    const paths = {
      '/a': {
        get: { operationId: 'a' },
        post: { operationId: 'a' },
        put: { operationId: 'upload', requestBody: json(TEXT, 'application/zip') },
      },
    };
    const configure = ({ name, method }) => name !== 'x.a' && { effect: method === 'POST' ? 'read' : 'write' };
    const { registry, logs } = await bootApi(documentOf(paths), { prefix: 'x.', configure });
    expect([registry.list(), logs]).toMatchObject([
      [{ name: 'x.a_2', effect: 'read' }],
      [expect.stringMatching(/"upload".*application\/zip/)],
    ]);
  });
});

describe('a request', () => {
  const PETS = documentOf({
    '/pets/{id}/toys': { ...byId, get: { operationId: 'get' }, post: { operationId: 'post' } },
  });

  it('keeps each value in its place in the path', async () => {
    const { call, server } = await bootApi(PETS);
    for (const id of ['..', '.', '', '../admin', '..\\admin', '%2e%2e', 'a/../../b', '..;'])
      expect([id, (await call('api_get', { id })).status]).toEqual([id, 'failed']);
    for (const id of ['a/b?c#d', '@host', 'v1..2', '\ud800']) await call('api_get', { id });
    expect(server.requests.map(({ url }) => url)).toEqual(
      ['a%2Fb%3Fc%23d', '%40host', 'v1..2', '%EF%BF%BD'].map((id) => `/v1/pets/${id}/toys`),
    );
  });

  it("has only its own user's headers, which follow no redirect to another port or out of baseURL", async () => {
    const other = await apiServer();
    const targets = { far: `${other.url}/v1/x`, out: '/admin', near: '/v1/pets/moved/toys' };
    const answer = async ({ url, headers }) => {
      await sleep(5);
      const location = targets[url.split('/')[3]];
      return location ? [307, '', { location }] : [200, { as: headers.authorization }];
    };
    const headers = async ({ user }) => (
      await sleep(user.id === 'ann' ? 5 : 0),
      { Authorization: `Bearer ${user.id}`, 'x-none': undefined }
    );
    const { call, server } = await bootApi(PETS, { answer, headers });
    const as = (name, id) => call('api_get', { id }, { user: { id: name }, request: { headers: { cookie: 'mine' } } });
    const calls = await Promise.all([
      as('ann', '1'),
      as('bob', '1'),
      as('ann', 'near'),
      as('bob', 'far'),
      as('bob', 'out'),
    ]);
    expect(calls.map(({ result, status }) => result?.as ?? status)).toEqual([
      'Bearer ann',
      'Bearer bob',
      'Bearer ann',
      'failed',
      'failed',
    ]);
    expect([other.requests, server.requests.filter(({ url }) => url === '/admin')]).toEqual([[], []]);
    expect(Object.keys(server.requests[0].headers).sort()).toEqual(['accept', 'authorization', 'connection', 'host']);
  });

  it.each<[number, string, string, number]>([
    [404, 'failed', 'failed', 2],
    [429, 'failed', 'failed', 4],
    [500, 'failed', 'unknown', 4],
  ])('that gets a %i makes a read %s and a write %s', async (status, ofRead, ofWrite, requests) => {
    const { call, server } = await bootApi(PETS, { answer: () => [status] });
    expect([
      (await call('api_get', { id: 1 })).status,
      (await call('api_post', { id: 1 })).status,
      server.requests.length,
    ]).toEqual([ofRead, ofWrite, requests]);
  });

  it.each<[unknown[], object]>([
    [[301, '', { location: '/v1/pets/7/toys' }], { status: 'unknown' }],
    [[303, '', { location: '/v1/pets/7' }], { result: { location: '/v1/pets/7' } }],
    [[201, '', { location: '/v1/pets/7' }], { result: { location: '/v1/pets/7' } }],
    [[200, gzipSync('{"id":7}'), { 'content-encoding': 'gzip' }], { result: { id: 7 } }],
  ])('for a write is sent once, and its answer %# is understood', async (answer, wanted) => {
    const { call, server } = await bootApi(PETS, { answer: () => answer });
    expect([await call('api_post', { id: 1 }), server.requests.length]).toMatchObject([wanted, 1]);
  });

  it('sends a long id back digit for digit', async () => {
    const schema = { type: 'integer', format: 'int64' };
    const operation = {
      parameters: [
        { name: 'id', in: 'path', schema },
        { name: 'q', in: 'query', schema },
      ],
      requestBody: json(object({ ids: { items: schema }, code: TEXT })),
    };
    const { call, last } = await bootOne(operation, {}, '/{id}');
    const id = '9007199254740993';
    await call('api_op', { id, q: id, ids: [id, 3, '4'], code: id });
    expect(last()).toMatchObject({ url: `/v1/${id}?q=${id}`, body: `{"ids":[${id},3,4],"code":"${id}"}` });
  });

  it('gives the model a 4xx body without the key that it quotes', async () => {
    const answer = ({ headers }) => [
      401,
      Buffer.from([0xb4, 0xed, ...Buffer.from(` ${headers.authorization}`)]),
      { 'content-type': 'text/plain; charset=gbk' },
    ];
    const { play } = await bootApi(PETS, { answer, headers: { authorization: 'Bearer sk-12345678' } });
    expect((await play([callsTool('api_get', { id: 1 })])).answers[0].error.message).toBe(
      'HTTP 401: 错 Bearer [credential]',
    );
  });

  it('that reaches no server leaves no doubt, and falls back', async () => {
    const { call, server } = await bootApi(PETS, {
      configure: ({ name }) => (name === 'api_get' ? { resilience: { fallback: [] } } : {}),
    });
    await server.close();
    expect([await call('api_post', { id: 1 }), await call('api_get', { id: 1 })]).toMatchObject([
      { status: 'failed', error: { code: 'unavailable' } },
      { status: 'fallback' },
    ]);
  });
});

describe('a document', () => {
  it.each<[object, unknown, unknown?]>([
    [{ type: 'integer', maximum: '50', required: 'false' }, 50, 51],
    [{ type: 'number', minimum: 0, exclusiveMinimum: true }, 1, 0],
    [{ nullable: true, allOf: [{ type: 'integer' }] }, null, []],
    [{ type: 'string', nullable: true, enum: [1, 2] }, '1', '3'],
    [{ id: 'old', type: 'string', pattern: '\\A[a-z]+\\Z' }, 'abc', 'ABC'],
    [{ type: 'string', pattern: '(?i)abc' }, 'ABC'],
    [{ type: 'string', pattern: '^[[:alpha:]]+$' }, 'abc'],
    [{ type: 'File', $ref: '#/components/schemas/Gone' }, 5],
    [{ $ref: '#/components/schemas/Loop' }, 5],
    [{ allOf: [object({ a: TEXT })], unevaluatedProperties: false }, { a: 'x' }, { b: 'x' }],
  ])('may have the schema %j', async (...[it, good, bad]) => {
    const { call } = await bootOne({ requestBody: json(object({ it })) }, {}, '/things', {
      Loop: { $ref: '#/components/schemas/Loop' },
    });
    expect((await call('api_op', { it: good })).error).toBeUndefined();
    expect((await call('api_op', bad === undefined ? {} : { it: bad })).status).toBe(
      bad === undefined ? 'ok' : 'failed',
    );
  });

  const to = (name) => ({ $ref: `#/components/schemas/${name}` });
  const SCHEMAS = {
    Pet: object({ kind: TEXT }, { required: ['kind'], oneOf: [to('Cat'), to('Dog')] }),
    Cat: { allOf: [to('Pet'), object({ lives: { type: 'integer' } })] },
    Dog: { allOf: [to('Pet'), object({ bark: TEXT })] },
    Text: TEXT,
    TextOrNull: { ...to('Text'), nullable: true },
    Base: object({ id: { ...TEXT, readOnly: true }, a: TEXT }),
  };

  it.each<[string, object, object]>([
    ['children that extend their parent', json(to('Pet')), { kind: 'cat', lives: 9 }],
    ['one such child', json(object({ cat: to('Cat') })), { cat: { kind: 'cat', lives: 9 } }],
    ['a keyword beside a reference', json(object({ a: to('TextOrNull') })), { a: null }],
    ['fields beside a reference', json({ ...to('Base'), properties: { b: TEXT } }), { a: 'x', b: 'y' }],
    ['required names that it does not declare', json({ allOf: [to('Base'), { required: ['id', 'c'] }] }), { c: 1 }],
    ['fields by a pattern', json(object({ a: TEXT }, { patternProperties: { '^x-': TEXT } })), { 'x-y': '1' }],
    ['a merge patch', json(to('Base'), 'application/merge-patch+json'), { a: null }],
  ])('may have %s', async (_name, requestBody, args) => {
    const { call, last } = await bootOne({ requestBody }, {}, '/things', SCHEMAS);
    expect([(await call('api_op', args)).error, last()?.body]).toEqual([undefined, JSON.stringify(args)]);
  });

  it('is read once for each object that it shares', async () => {
    const all = Array.from({ length: 30 }, () => object({}));
    for (const one of all) Object.assign(one.properties, all);
    expect((await (await bootOne({ requestBody: json(all[0]) })).call('api_op', { 1: { 2: {} } })).status).toBe('ok');
  });

  it('stops the boot if its configure is async', () =>
    expect(bootOne({}, { configure: async () => false })).rejects.toThrow('must not be async'));

  it('can be YAML in several files, and follows no reference to a URL', async () => {
    const [folder, other] = [join(tempFolder(), '接口 docs'), await apiServer()];
    mkdirSync(join(folder, 'parts'), { recursive: true });
    const fields = `{ n: { $ref: 'parts/n.yml#/N' }, far: { $ref: '${other.url}/x.json' }, gone: { $ref: 'gone.yaml' } }`;
    writeFileSync(
      join(folder, 'api.yaml'),
      `\ufeffopenapi: 3.1.0\r\npaths:\r\n  /a:\r\n    post:\r\n      requestBody: { content: { application/json: { schema: { properties: ${fields} } } } }\r\n`,
    );
    writeFileSync(join(folder, 'parts/n.yml'), "N: { $ref: '#/M' }\nM: { type: integer }");
    const { call, last } = await bootApi(join(folder, 'api.yaml'));
    await call('api_post_a', { n: '3', far: 1, gone: 2 });
    expect([last().body, other.requests]).toEqual(['{"n":3,"far":1,"gone":2}', []]);
  });

  it('can hold itself, as a dereferenced one does', async () => {
    const tree: any = object({ n: { type: 'integer' } });
    tree.properties.child = tree;
    const { call } = await bootOne({ requestBody: json(tree) });
    expect((await call('api_op', { child: { child: { n: 'x' } } })).error.message).toContain('child.child.n');
  });

  it.each([
    [{ swagger: '2.0' }, /Swagger 2.0/],
    [{}, /no "openapi" field/],
    ['https://example.com/openapi.json', /fetch it first/],
    ['no-such-file.yaml', /cannot be read.*no-such-file/],
  ])('stops the boot if it is %j', (document, words) => expect(bootApi(document)).rejects.toThrow(words));

  it('loads from each of a public collection of odd ones, and every provider would take its tools', async () => {
    const files = globSync('node_modules/@readme/oas-examples/3.[01]/json/*.json');
    const apis = Object.fromEntries(
      files.map((file, n) => [
        `a${n}`,
        { document: JSON.parse(readFileSync(file, 'utf8')), baseURL: 'http://127.0.0.1:9' },
      ]),
    );
    const { registry, logs, play } = await boot({
      imports: [OpenApiModule.forRoot({ apis })],
      routing: { maxTools: 126 },
    });
    for (const group of Object.keys(apis)) await play([], { groups: [group] });
    expect([registry.list().length > 500, logs.filter((line) => !/its body (?:is|needs)/.test(line))]).toEqual([
      true,
      [],
    ]);
  });
});

describe('what must not get through', () => {
  const query = (schema) => ({ parameters: [{ name: 'owner', in: 'query', schema }] });

  it.each([{ type: 'array', items: TEXT }, { anyOf: [{ type: 'array', items: TEXT }, { type: 'null' }] }])(
    'is an empty list for the query %j',
    async (schema) => {
      const { call, server } = await bootOne(query(schema));
      expect([(await call('api_op', { owner: [] })).error.code, server.requests]).toEqual(['invalid_arguments', []]);
    },
  );

  it.each([{ ...TEXT, nullable: true }, { anyOf: [TEXT, { type: 'null' }] }])(
    "is a reference's null for the query %j",
    async (schema) => {
      const { orchestrator, server } = await bootOne(query(schema), { answer: () => [200, { owner: null }] });
      const { calls } = await orchestrator.runPlan({
        steps: [
          { id: 'a', tool: 'api_op' },
          { tool: 'api_op', args: { owner: '${a.result.owner}' } },
        ],
      });
      expect([calls[1]!.error?.code, server.requests.length]).toEqual(['invalid_reference', 1]);
    },
  );

  it.each([200, 400])('is a key in the address that a %i quotes, though a setting there is kept', async (status) => {
    const base = '/bot12345:AAHdqTcvCH1vGWJxfSeofSAs0K5?token=p%2Bq-12345678&key=abc&version=2027-01-01';
    const answer = ({ url }) => [
      status,
      { self: url, token: 'p+q-12345678', ...(status === 200 && { day: '2027-01-01' }) },
    ];
    const { result, error } = await (await bootOne({}, { base, answer })).call('api_op');
    expect(JSON.stringify([result, error])).not.toMatch(/AAHdq|12345678|abc/);
    expect(result?.day ?? error.code).toBe(status === 200 ? '2027-01-01' : 'business_error');
  });

  it('is no data that only looks like a header or a part of the address', async () => {
    const base = '/sites/0b9d7c1e-3f4a-4b6c-8d2e-5a1f9e7c3b20';
    const headers = { 'x-project-key': 'PLATFORM', 'x-author': 'ann@example.com', 'x-api-key': '12345678' };
    const data = { id: `${base}/a`, ticket: 'PLATFORM-12', owner: 'ann@example.com', total: 9_123_456_780 };
    expect((await (await bootOne({}, { base, headers, answer: () => [200, data] })).call('api_op')).result).toEqual(
      data,
    );
  });

  it("is a model's words as a 3.1 upload, or an Office file as text", async () => {
    const file = { anyOf: [{ type: 'array', items: { ...TEXT, contentMediaType: 'image/png' } }, { type: 'null' }] };
    const type = 'application/vnd.openxmlformats-officedocument.wordprocessingml.document';
    const { call } = await bootOne(
      { requestBody: json(object({ title: TEXT, file }), 'multipart/form-data') },
      { answer: () => [200, 'PK', { 'content-type': type }] },
    );
    expect([
      (await call('api_op', { file: ['a.png'] })).error?.code,
      (await call('api_op', { title: 'a' })).result.mimeType,
    ]).toEqual(['invalid_arguments', type]);
  });
});
