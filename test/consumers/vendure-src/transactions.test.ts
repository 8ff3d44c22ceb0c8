// Vendure keeps a request's transaction on the request, so calls that shared the chat's would commit and roll back together.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Controller, Post, Req } from '@nestjs/common';
import { Args, Mutation, Resolver } from '@nestjs/graphql';
import * as vendure from '@vendure/core';
import { Allow, Ctx, Permission, RequestContext, TagService, Transaction, VendurePlugin } from '@vendure/core';
import { parse } from 'graphql';
import { OrchestratorModule, OrchestratorService, Resilient, Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';

const goodIsWritten = Promise.withResolvers<void>();
const badHasFailed = Promise.withResolvers<void>();
let attempts = 0;

@Resolver()
class TagsResolver {
  constructor(private readonly tags: TagService) {}

  /** The two transactions are open at once, and the bad one ends first. */
  @Tool()
  @Mutation()
  @Transaction()
  @Allow(Permission.CreateTag)
  async addTag(@Ctx() context: RequestContext, @Args('value') value: string) {
    const tag = await this.tags.create(context, { value });
    if (value === 'bad') {
      await goodIsWritten.promise;
      throw new vendure.UserInputError('That tag is not allowed.');
    }
    goodIsWritten.resolve();
    await badHasFailed.promise;
    return tag;
  }

  @Tool({ effect: 'idempotent-write', approval: true })
  @Resilient({ retry: { maxAttempts: 2 } })
  @Mutation()
  @Transaction()
  @Allow(Permission.CreateTag)
  async addShakyTag(@Ctx() context: RequestContext) {
    const tag = await this.tags.create(context, { value: `attempt ${++attempts}` });
    if (attempts === 1) throw new Error('The search index is down.');
    return tag;
  }
}

@Controller('chat')
class ChatController {
  constructor(private readonly orchestrator: OrchestratorService) {}

  @Post()
  @Transaction()
  async chat(@Req() request, @Ctx() context: RequestContext) {
    const model = scriptedModel([request.body.calls.map(([tool, args]) => callsTool(tool, args)), 'Done.']);
    const user = { id: String(context.activeUserId) };
    return this.orchestrator.run('Go.', { request, user, model });
  }
}

let token: string;

@VendurePlugin({
  imports: [
    vendure.PluginCommonModule,
    OrchestratorModule.forRoot({
      store: memoryStore(),
      loadUser: (id) => ({ id }),
      signIn: () => ({ authorization: `Bearer ${token}` }),
      resilience: { mapError: (error) => error instanceof vendure.UserInputError && new ToolError(error.message) },
      hooks: [
        { aroundCall: (call, next) => next().finally(() => call.args.value === 'bad' && badHasFailed.resolve()) },
      ],
    }),
  ],
  controllers: [ChatController],
  adminApiExtensions: {
    schema: parse('extend type Mutation { addTag(value: String!): Tag!, addShakyTag: Tag! }'),
    resolvers: [TagsResolver],
  },
  compatibility: '^3',
})
class AssistantPlugin {}

void test('each call, and each attempt, has a transaction of its own', async (t) => {
  const app = await vendure.bootstrap({
    apiOptions: { hostname: '127.0.0.1', port: 0 },
    authOptions: { tokenMethod: 'bearer', superadminCredentials: { identifier: 'admin', password: 'for tests only' } },
    dbConnectionOptions: { type: 'postgres', url: process.env.DATABASE_URL, synchronize: true },
    paymentOptions: { paymentMethodHandlers: [] },
    logger: new vendure.NoopLogger(),
    plugins: [AssistantPlugin],
  });
  t.after(() => app.close());
  const url = await app.getUrl();
  const post = (path, body, headers = {}) =>
    fetch(url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });
  const login = await post('/admin-api', {
    query: 'mutation { login(username: "admin", password: "for tests only") { __typename } }',
  });
  token = login.headers.get('vendure-auth-token')!;
  const chat = async (calls, headers: object = { authorization: `Bearer ${token}` }): Promise<any> =>
    (await post('/chat', { calls }, headers)).json();
  const tags = async () =>
    (await app.get(vendure.TransactionalConnection).rawConnection.query('SELECT value FROM tag ORDER BY id')).map(
      ({ value }) => value,
    );

  const stranger = await chat([['addTag', { value: 'good' }]], {});
  assert.equal(stranger.calls[0].error.code, 'forbidden');

  const { calls } = await chat(['good', 'bad'].map((value) => ['addTag', { value }]));
  assert.deepEqual([calls[0].status, calls[0].result.value, calls[1].error.code], ['ok', 'good', 'business_error']);
  assert.deepEqual(await tags(), ['good']);

  const parked = await chat([['addShakyTag', {}]]);
  const run = await app.get(OrchestratorService).resume(parked.id, {
    user: { id: '1' },
    model: scriptedModel(['Done.']),
    decisions: [{ callId: parked.approvals[0].callId, approve: true }],
  });
  assert.equal(run.calls[0].status, 'ok');
  assert.deepEqual(await tags(), ['good', 'attempt 2']);
});
