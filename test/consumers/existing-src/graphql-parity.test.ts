// Two copies of one application get the same seeded operations: one over HTTP, and one as tool calls.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { ApolloDriver } from '@nestjs/apollo';
import { MercuriusDriver } from '@nestjs/mercurius';
import * as fc from 'fast-check';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { Articles, AUTHORS, blogApp, GqlAuthGuard } from './blog-app.js';
import { callOf, headersOf, serve } from './serve.js';

const SERVERS = [
  ['Apollo', 'express', ApolloDriver],
  ['Apollo', 'fastify', ApolloDriver],
  ['Mercurius', 'fastify', MercuriusDriver],
] as const;

const record = (fields, requiredKeys?) => fc.record<any>(fields, { requiredKeys, noNullPrototype: true });
const id = fc.integer({ min: 1, max: 12 }).map(String);
const title = fc.constantFrom('milk', ' tea ', '茶', '"} x {', '  ', 'far too long');

const OPERATIONS: [string, fc.Arbitrary<any>, string][] = [
  ['me', record({}), '{ me { id role } }'],
  ['article', record({ id }), 'query ($id: ID!) { article(id: $id) { id title state author { id role } reviews } }'],
  [
    'articles',
    record({ first: fc.integer({ min: 0, max: 4 }), state: fc.constantFrom('DRAFT', 'LIVE', null) }, []),
    `query ($first: Int, $state: State) {
      articles(first: $first, state: $state) { totalCount edges { cursor node { title author { id } } } }
    }`,
  ],
  [
    'write',
    record({ draft: record({ title }) }),
    'mutation ($draft: Draft!) { write(draft: $draft) { id title state written reviews } }',
  ],
  ['publish', record({ id }), 'mutation ($id: ID!) { publish(id: $id) { id title state written reviews } }'],
];

const operations = fc.tuple(
  fc.constantFrom('a', 'a', 'b', 'b', 'nobody'),
  fc.oneof(...OPERATIONS.map(([tool, args, query]) => args.map((one) => ({ step: { tool, args: one }, query })))),
);

const CODES = {
  Unauthorized: 'forbidden',
  'Forbidden resource': 'forbidden',
  'Bad Request Exception': 'invalid_arguments',
  'There is no such article.': 'business_error',
};

const SIGN_INS = {
  signIn: { signIn: (user) => headersOf(user.id) },
  signInGuards: { signInGuards: [GqlAuthGuard] },
};

for (const [name, platform, driver] of SERVERS) {
  for (const mode of ['with a request', 'without a request']) {
    void test(`a call ${mode} gets what the same operation gets, with ${name} on ${platform}`, async (t) => {
      const web = await serve(blogApp(driver), platform);
      const tools = await serve(blogApp(driver, SIGN_INS.signIn), platform);
      t.after(() => Promise.all([web.app.close(), tools.app.close()]));
      const call = async (user, step) =>
        mode === 'with a request'
          ? (await tools.send(user, 'POST', '/chat', { step, user })).body
          : await callOf(tools.app.get(OrchestratorService), step, { user: { id: user } });
      const seen = new Set<string>();

      for (const [user, { step, query }] of fc.sample(operations, { seed: 30, numRuns: 250, unbiased: true })) {
        const { data, errors } = (await web.send(user, 'POST', '/graphql', { query, variables: step.args })).body;
        const got = await call(user, step);
        const about = JSON.stringify({ user, step, data, errors, got });
        assert.doesNotMatch(JSON.stringify(got), /hash-|authorId/, about);
        assert.deepEqual(tools.app.get(Articles).all, web.app.get(Articles).all, about);
        if (data) {
          assert.deepEqual([got.status, got.result], ['ok', data[step.tool]], about);
          assert.equal(got.error?.message, errors && 'These fields could not be read: reviews.', about);
        } else assert.deepEqual([got.status, got.error.code], ['failed', CODES[errors[0].message]], about);
        seen.add(errors?.[0].message ?? 'ok');
      }
      assert.deepEqual(seen, new Set(['ok', 'Forbidden', ...Object.keys(CODES)]));
    });
  }

  for (const [way, signIn] of Object.entries(SIGN_INS)) {
    void test(`an approved mutation runs after a restart, by ${way}, with ${name} on ${platform}`, async (t) => {
      const folder = mkdtempSync(join(tmpdir(), 'blog-'));
      t.after(() => rmSync(folder, { recursive: true }));
      const articles = new Articles();
      articles.all.push({ id: 'front-page', title: 'News', state: 0, written: new Date(0), authorId: 'a' });
      const model = scriptedModel([callsTool('publish', { id: 'front-page' }), 'It is live.']);
      const boot = () => {
        const store = sqliteStore(join(folder, 'runs.sqlite'));
        return serve(blogApp(driver, { ...signIn, model, store }, articles), platform);
      };
      const user = AUTHORS.b;

      const before = await boot();
      const parked = await before.app.get(OrchestratorService).run('Publish it.', { user });
      await before.app.close();
      assert.deepEqual([parked.status, articles.all[0].state], ['awaiting_approval', 0]);

      const { app } = await boot();
      const decisions = [{ callId: parked.approvals[0].callId, approve: true }];
      const run = await app.get(OrchestratorService).resume(parked.id, { user, decisions });
      await app.close();
      assert.deepEqual(
        [run.text, (run.calls[0].result as any).state, articles.all[0].state],
        ['It is live.', 'LIVE', 1],
      );
    });
  }
}
