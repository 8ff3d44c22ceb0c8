// Two copies of one application get the same seeded requests: one over HTTP, and one as tool calls.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { callOf, PLATFORMS, serve } from './serve.js';
import { notesApp, Received, USERS } from './notes-app.js';

const some = (fields) => fc.record<any>(fields, { requiredKeys: [], noNullPrototype: true });
const id = fc.integer({ min: 1, max: 25 });
const title = fc.constantFrom('milk', ' tea ', '茶', 'a&b=c', 'milk', 'taken', '  ', 'far too long');
const note = { title, cents: fc.constantFrom(0, 3, 12, 7, 0.001, -1), label: fc.constantFrom('x', '', null) };
const shelf = fc.constantFrom('A', 'a/b', '货架 1', '50%?#', 'locked');

/** A client's query string, with each value as the route's author meant it to be written. */
function queryOf(fields) {
  const written = (name, value) => (name === 'filter' ? JSON.stringify(value) : String(value));
  const pairsOf = ([name, value]: any) =>
    (name === 'boxes' ? value : [value]).map((one) => `${name}=${encodeURIComponent(written(name, one))}`);
  return Object.keys(fields).length > 0 ? `?${Object.entries(fields).flatMap(pairsOf).join('&')}` : '';
}

const ROUTES: [string, fc.Arbitrary<any>, (args) => any[]][] = [
  [
    'create',
    fc.record(note, { requiredKeys: ['title', 'cents'], noNullPrototype: true }),
    (body) => ['POST', '/notes', body],
  ],
  ['create', some({ ...note, isAdmin: fc.boolean() }), (body) => ['POST', '/notes', body]],
  [
    'list',
    some({
      limit: fc.integer({ min: 0, max: 6 }),
      newestFirst: fc.boolean(),
      titles: fc.array(title, { minLength: 1, maxLength: 2 }),
      filter: fc.record({ owner: fc.constantFrom('a', 'b', 'nobody') }),
    }),
    (query) => ['GET', `/notes${queryOf(query)}`],
  ],
  ['one', fc.record({ id: fc.oneof(id, id, fc.constantFrom('x', 1.5)) }), (args) => ['GET', `/notes/${args.id}`]],
  [
    'update',
    fc.tuple(id, some(note)).map(([one, body]) => ({ id: one, ...body })),
    ({ id: one, ...body }) => ['PATCH', `/notes/${one}`, body],
  ],
  ['remove', fc.record({ id }), (args) => ['DELETE', `/notes/${args.id}`]],
  [
    'weigh',
    fc.record(
      {
        shelf,
        unit: fc.constantFrom('kg', '斤', 'lb'),
        boxes: fc.constantFrom([1, 2], [2, 1], [1, 'x']),
        gross: fc.boolean(),
      },
      { requiredKeys: ['shelf', 'unit'] },
    ),
    ({ shelf: name, ...query }) => ['GET', `/shelves/${encodeURIComponent(name)}/weight${queryOf(query)}`],
  ],
  [
    'ring',
    fc.record({ shelf: fc.constant('A'), times: fc.integer({ min: -1, max: 2 }) }),
    ({ times }) => ['POST', '/shelves/A/ring', { times }],
  ],
];

const requests = fc.tuple(
  fc.constantFrom('a', 'b', 'c'),
  fc.oneof(
    ...ROUTES.map(([tool, args, asHttp]) => args.map((one) => ({ step: { tool, args: one }, http: asHttp(one) }))),
  ),
);

const CODES = {
  400: /invalid_arguments|business_error/,
  401: /forbidden/,
  403: /forbidden/,
  404: /business_error/,
  422: /business_error/,
  429: /forbidden/,
};

function refuse(_request, response) {
  response.statusCode = 401;
  response.end();
}

for (const platform of PLATFORMS) {
  const boot = (signsIn = false) =>
    serve(notesApp(signsIn), platform, (app) => app.setGlobalPrefix('api').use('/api/notes/13', refuse));

  for (const mode of ['with a request', 'with signIn', 'with signInGuards']) {
    void test(`a call ${mode} gets what the same request gets, on ${platform}`, async (t) => {
      const [web, tools] = [await boot(), await boot(mode === 'with signIn')];
      t.after(() => Promise.all([web.app.close(), tools.app.close()]));
      // The chat's own address names a note, which a guard must not take for the call's.
      const call = async (user, step) =>
        mode === 'with a request'
          ? (await tools.send(user, 'POST', '/api/chat?id=1&limit=99', { step, id: 1 })).body
          : await callOf(tools.app.get(OrchestratorService), step, { user: USERS[user] });
      const statuses = new Set<number>();

      for (const [user, { step, http }] of fc.sample(requests, { seed: 15, numRuns: 600, unbiased: true })) {
        // Over HTTP these users share an address, and so a bucket.
        if (step.tool === 'ring' && user !== 'a') continue;
        const [method, path, body] = http;
        const expected = await web.send(user, method, `/api${path}`, body);
        const got = await call(user, step);
        const about = JSON.stringify({ user, step, expected, got });
        statuses.add(expected.status);
        assert.deepEqual(tools.app.get(Received).all.splice(0), web.app.get(Received).all.splice(0), about);
        if (expected.status < 300) assert.deepEqual([got.status, got.result], ['ok', expected.body], about);
        else {
          assert.equal(got.status, 'failed', about);
          // A value of the wrong type is refused before any request is made.
          assert.match(got.error.code, CODES[step.args.boxes?.includes('x') ? 400 : expected.status], about);
          if (expected.status === 404) assert.equal(got.error.message, expected.body.message, about);
          if (expected.status === 422) assert.match(got.error.message, /"title":"alreadyExists"/, about);
        }
      }
      assert.deepEqual(
        [...statuses].sort((a, b) => a - b),
        [200, 201, 400, 401, 403, 404, 422, 429],
      );
    });
  }

  void test(`runs without a request do not share a throttler's bucket, on ${platform}`, async (t) => {
    const { app } = await boot();
    t.after(() => app.close());
    const codes: unknown[] = [];
    for (const user of 'aaaaaab') {
      const steps = [{ tool: 'ring', args: { shelf: 'A', times: 1 } }];
      codes.push((await app.get(OrchestratorService).runPlan({ steps }, { user: USERS[user] })).calls[0].error?.code);
    }
    assert.deepEqual(codes, [...Array(5).fill(undefined), 'forbidden', undefined]);
  });
}
