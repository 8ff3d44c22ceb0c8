import { ApolloDriver } from '@nestjs/apollo';
import {
  ForbiddenException,
  Module,
  NotFoundException,
  Scope,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { Args, GraphQLModule, Mutation, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { MaxLength } from 'class-validator';
import { GraphQLError } from 'graphql';
import { Ctx, getToolCall, Resilient, Tool } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore } from 'nestjs-tool-orchestrator/testing';
import { map } from 'rxjs';
import { boot, fields, statusesOf } from '../support/boot.js';
import { jsonOf, post } from '../support/http.js';

const user = { id: 'u1' };
const SERVERS = [
  ['Apollo', 'express', ApolloDriver],
  ['Apollo', 'fastify', ApolloDriver],
  ['Mercurius', 'fastify', MercuriusDriver],
] as const;

const TYPES = `
  enum State { DRAFT LIVE }
  type Author { name: String!, email: String }
  type Post { id: ID!, "Its headline" title: String!, state: State, old: Int @deprecated, cut(at: Int!): String, author: Author, tags: [Author!] }
  type Edge { node: Post! }
  type Connection { totalCount: Int!, edges: [Edge!]! }
  type Sorry { why: String! }
  union Found = Post | Sorry
  input Filter { title: String, or: [Filter!] }
  input Draft { title: String!, state: State! = DRAFT }
`;

/** A resolver for the field `act`, which `signature` declares. */
function resolverOf(signature, tool, act: any, ...decorators) {
  const isMutation = signature.startsWith('mutation ');
  @Resolver()
  class Acts {
    @Tool(tool) act(@Args() args: object, @Ctx() call) {
      return act(args, call);
    }
  }
  for (const decorate of [isMutation ? Mutation() : Query(), ...decorators])
    decorate(Acts.prototype, 'act', Object.getOwnPropertyDescriptor(Acts.prototype, 'act'));
  const root = isMutation ? `type Query { ping: Int } type Mutation` : 'type Query';
  return { Acts, typeDefs: `${TYPES} ${root} { ${signature.replace(/^mutation /, '')} }` };
}

describe.each(SERVERS)('a resolver, with %s on %s', (_name, platform, driver) => {
  function bootWith({ Acts, typeDefs }, { graphql, providers = [], ...options }: any = {}) {
    const imports = [GraphQLModule.forRoot({ driver, typeDefs, ...graphql })];
    return boot({ platform, imports, providers: [Acts, ...providers], ...options });
  }
  const POST = { id: 1, title: 'Tea', state: 'LIVE', old: 1, password: 'secret', author: { name: 'Ann' } };

  it('takes its description, parameters, effect and result from the schema', async () => {
    const signature = '"Find a post" act(id: ID!, "At most" size: Int! = 5, where: Filter, drafts: [Draft!]): Post';
    const { registry, call } = await bootWith(
      resolverOf(signature, {}, (args) => ({ ...POST, title: JSON.stringify(args) })),
    );
    const state = { type: 'string', enum: ['DRAFT', 'LIVE'] };
    const filter = { $ref: '#/$defs/Filter' };
    expect(registry.list()).toMatchObject([
      {
        description: 'Find a post',
        effect: 'read',
        parameters: fields(
          {
            id: 'string',
            size: { type: 'integer', default: 5, description: 'At most' },
            where: { anyOf: [filter, { type: 'null' }] },
            drafts: {
              type: ['array', 'null'],
              items: fields({ title: 'string', state: { ...state, default: 'DRAFT' } }, { required: ['title'] }),
            },
          },
          {
            required: ['id'],
            $defs: { Filter: { properties: { title: { type: ['string', 'null'] }, or: { items: filter } } } },
          },
        ),
        returns: { properties: { id: { type: 'string' }, title: { description: 'Its headline' }, state } },
      },
    ]);
    const where = { or: [{ title: '") { password } #' }, { title: null }] };
    const { title, ...others } = (await call('act', { id: 7, where })).result;
    expect([JSON.parse(title), others]).toEqual([
      { id: '7', size: 5, where },
      { id: '1', state: 'LIVE' },
    ]);
    expect((await call('act', { id: '7', size: 2 ** 31 })).error).toMatchObject({
      code: 'invalid_arguments',
      message: expect.stringContaining('32-bit'),
    });
  });

  it.each([
    ['act: Found', '__typename ... on Post { name: title } ... on Sorry { why }', { __typename: 'Sorry', why: 'No.' }],
    ['act: Connection!', '{ edges { node { author { name } } } }', { edges: [{ node: { author: { name: 'Ann' } } }] }],
    ['act: [Int]', undefined, [1, null]],
  ])('reads what "select" asks of %s', async (signature, select, value) => {
    expect((await (await bootWith(resolverOf(signature, { select }, () => value))).call('act')).result).toEqual(value);
  });

  it.each<[string, any, any, object]>([
    [
      'a 4xx',
      () => Promise.reject(new NotFoundException('No post.')),
      [],
      { status: 'failed', error: { code: 'business_error', message: 'No post.' } },
    ],
    [
      'a user error',
      () => Promise.reject(new GraphQLError('Too long.', { extensions: { code: 'BAD_USER_INPUT' } })),
      [],
      { status: 'failed', error: { code: 'business_error', message: 'Too long.' } },
    ],
    [
      'any other error',
      () => Promise.reject(new Error('secret')),
      [],
      { status: 'unknown', error: { message: 'The tool failed unexpectedly.' } },
    ],
    [
      'a guard',
      () => POST,
      [UseGuards({ canActivate: () => Promise.reject(new ForbiddenException('Not yours.')) })],
      { status: 'failed', attempts: 0, error: { code: 'forbidden', message: 'Not yours.' } },
    ],
    [
      'an interceptor before it',
      () => POST,
      [UseInterceptors({ intercept: () => Promise.reject(new Error('secret')) })],
      { status: 'failed', attempts: 0, error: { code: 'internal' } },
    ],
    [
      'a failed commit',
      () => POST,
      [UseInterceptors({ intercept: (_context, next) => next.handle().pipe(map(() => JSON.parse('COMMIT'))) })],
      { status: 'unknown' },
    ],
  ])('tells what %s means for a mutation', async (_what, act, decorators, expected) => {
    expect(await (await bootWith(resolverOf('mutation act: Post!', {}, act, ...decorators))).call('act')).toMatchObject(
      expected,
    );
  });

  it('is retried by a new request', async () => {
    const act = (_args, { attempt }) => (attempt > 1 ? attempt : Promise.reject(new Error('reset')));
    expect(
      (await (await bootWith(resolverOf('act: Int', {}, act, Resilient({ retry: { delayMs: 0 } })))).call('act'))
        .result,
    ).toBe(2);
  });

  it('is ok if only a field fails, and no later call takes that field for empty', async () => {
    @Resolver('Author')
    class Authors {
      @ResolveField() email() {
        throw new Error('secret');
      }
    }
    const resolver = resolverOf('mutation act(note: String): Post', { select: 'id author { name email }' }, () => POST);
    const { play, orchestrator } = await bootWith(resolver, { providers: [Authors] });
    expect((await play([callsTool('act')])).answers).toMatchObject([
      {
        status: 'ok',
        error: { message: 'These fields could not be read: author.email.' },
        result: { id: '1', author: { name: 'Ann', email: null } },
      },
    ]);
    const steps = ['name', 'email'].map((field) => ({ tool: 'act', args: { note: `\${a.result.author.${field}}` } }));
    const run = await orchestrator.runPlan({ steps: [{ id: 'a', tool: 'act' }, ...steps] });
    expect(run.calls.map(({ status, error }) => (status === 'ok' ? status : error!.code))).toEqual([
      'ok',
      'ok',
      'invalid_reference',
    ]);
  });

  it('fails a query whose failed field takes the whole result with it', async () => {
    const resolver = resolverOf('act: Post', {}, () => ({ id: 1 }), Resilient({ retry: false }));
    expect(await (await bootWith(resolver)).call('act')).toMatchObject({ status: 'failed' });
  });

  it("refuses an approver's change that the server would convert", async () => {
    const resolver = resolverOf('mutation act(state: State!, n: Int): String', { approval: true }, JSON.stringify);
    const graphql = { resolvers: { State: { DRAFT: 'draft', LIVE: 'live' } } };
    const { orchestrator } = await bootWith(resolver, { graphql, store: memoryStore() });
    const steps = [{ tool: 'act', args: { state: 'DRAFT', n: 1 } }];
    const { id, approvals } = await orchestrator.runPlan({ steps }, { user });
    const { callId, args } = approvals[0]!;
    const edit = (more) =>
      orchestrator.resume(id, { user, decisions: [{ callId, approve: true, args: { ...args, ...more } }] });
    await expect(edit({ state: 'LIVE' })).rejects.toThrow('state is converted');
    expect(JSON.parse((await edit({ n: 2 })).calls[0]!.result)).toEqual({ state: 'draft', n: 2 });
  });

  it.each([Scope.DEFAULT, Scope.REQUEST])('waits for approval of its piped arguments, in scope %s', async (scope) => {
    const [saved, tools] = [[] as unknown[], [] as unknown[]];
    class Draft {
      @MaxLength(5) title!: string;
    }
    @Resolver()
    @UseGuards({ canActivate: (context) => tools.push(getToolCall(context)?.tool) > 0 })
    class Posts {
      @Tool({ approval: { when: ({ draft }) => draft.state === 'DRAFT', preview: 'show' } })
      @Mutation()
      save(@Args('draft') draft: Draft) {
        return saved.push(draft.title);
      }
      show({ draft }) {
        return draft instanceof Draft;
      }
    }
    const typeDefs = `${TYPES} type Query { ping: Int } type Mutation { save(draft: Draft!): Int }`;
    const { orchestrator, call, app, logs } = await bootWith(
      { Acts: { provide: Posts, useClass: Posts, scope }, typeDefs },
      {
        providers: [{ provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) }],
        store: memoryStore(),
        loadUser: () => user,
      },
    );
    expect((await call('save', { draft: { title: 'too long' } }, { user })).error.code).toBe('invalid_arguments');
    const { id, approvals } = await orchestrator.runPlan(
      { steps: [{ tool: 'save', args: { draft: { title: 'Tea' } } }] },
      { user },
    );
    expect([approvals[0]!.preview, saved]).toEqual([true, []]);
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    const overHttp = await jsonOf(
      post(`${await app.getUrl()}/graphql`, { query: 'mutation { save(draft: { title: "Own" }) }' }),
    );
    expect([statusesOf(run), overHttp, saved, new Set(tools), logs]).toEqual([
      ['ok'],
      { data: { save: 2 } },
      ['Tea', 'Own'],
      new Set(['save', undefined]),
      [],
    ]);
  });

  it('is refused, and skips no approval, if the context hides the request', async () => {
    let runs = 0;
    const graphql = { context: () => ({ req: { headers: {} } }) };
    const { call, logs } = await bootWith(
      resolverOf('mutation act: Int', { approval: true }, () => ++runs),
      { graphql, store: memoryStore() },
    );
    expect([(await call('act', {}, { user })).status, runs, logs.join()]).toEqual([
      'failed',
      0,
      expect.stringContaining('replaces "req"'),
    ]);
  });
});

describe('the boot', () => {
  const apollo = (options) => GraphQLModule.forRoot({ driver: ApolloDriver, ...options });

  it.each<[string, string, object]>([
    ["as in select: 'totalCount edges { ... }'", 'act: Connection', {}],
    ["as in select: '__typename ... on Post { id }'", 'act: Found', {}],
    ['Cannot query field "password" on type "Post"', 'act: Post', { select: 'id password' }],
    ['must not have a selection', 'act: Int', { select: 'id' }],
    ['Syntax Error', 'act: Post', { select: 'id author {' }],
    ['Its braces do not match', 'act: Post', { select: 'id } other: act { id' }],
    ['is served at /graphql. Give @Tool() its path', 'act: Int', { endpoint: '/shop' }],
  ])('stops: %s', async (words, signature, tool) => {
    const { Acts, typeDefs } = resolverOf(signature, tool, () => 1);
    await expect(boot({ imports: [apollo({ typeDefs })], providers: [Acts] })).rejects.toThrow(words);
  });

  it('stops for a resolver that no endpoint serves, a subscription, and "select" on a plain method', async () => {
    @Resolver()
    class News {
      @Tool() @Subscription() news() {}
    }
    class Plain {
      @Tool({ select: 'id' }) look() {}
    }
    await expect(boot({ providers: [resolverOf('act: Int', {}, () => 1).Acts] })).rejects.toThrow(
      'no GraphQLModule has the query "act"',
    );
    await expect(boot({ providers: [News] })).rejects.toThrow('Put @Tool() on a @Query() or a @Mutation()');
    await expect(boot({ providers: [Plain] })).rejects.toThrow('options.select is not an option');
  });

  it('needs an endpoint where several have the field, and a wrong one runs nothing', async () => {
    const ran: string[] = [];
    function bootBoth(endpoint) {
      const imports = ['shop', 'admin'].flatMap((name) => {
        const { Acts, typeDefs } = resolverOf('act: Int', { name, endpoint: name === 'shop' ? endpoint : name }, () =>
          ran.push(name),
        );
        @Module({ providers: [Acts] })
        class Api {}
        return [Api, apollo({ typeDefs, path: name, include: [Api], useGlobalPrefix: true })];
      });
      return boot({ imports });
    }
    await expect(bootBoth(undefined)).rejects.toThrow('is served at /shop, /admin');
    const statuses = [
      (await (await bootBoth('/admin')).call('shop')).status,
      (await (await bootBoth('/shop')).call('shop')).status,
    ];
    expect([statuses, ran]).toEqual([['failed', 'ok'], ['shop']]);
  });
});
