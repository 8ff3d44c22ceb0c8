import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import {
  All,
  Body,
  Catch,
  ConflictException,
  Controller,
  Delete,
  Get,
  Header,
  Headers,
  Injectable,
  Module,
  NotFoundException,
  Param,
  Post,
  Query,
  Req,
  Scope,
  UnauthorizedException,
  UseFilters,
  UseGuards,
  UseInterceptors,
  Version,
  VersioningType,
} from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Ctx, currentRunId, OrchestratorModule, OrchestratorService, Resilient, Tool } from 'nestjs-tool-orchestrator';
import { memoryStore } from 'nestjs-tool-orchestrator/testing';
import { catchError, concatMap, finalize, map, of, retry, tap, throwError } from 'rxjs';
import { boot, fields, onTestEnd, statusesOf } from '../support/boot.js';
import { get, jsonOf, PLATFORMS, post } from '../support/http.js';
import { advance, freezeTime, gate, until } from '../support/time.js';

const user = { id: 'u1' };
const requestOf = (context) => context.switchToHttp().getRequest();
const piping = (operator) => ({ intercept: (_context, next) => next.handle().pipe(operator) });
const failing = (error) => () => throwError(() => error);

function reply(response, status, body = '', type = 'application/json') {
  response.writeHead(status, { 'content-type': type }).end(typeof body === 'string' ? body : JSON.stringify(body));
}

function moduleWith(middleware, routes = '{*all}') {
  @Module({})
  class WithMiddleware {
    configure(consumer) {
      consumer.apply(middleware).forRoutes(routes);
    }
  }
  return WithMiddleware;
}

describe.each(PLATFORMS)('on %s', (platform) => {
  async function bootRoutes(controller, { middleware, ...options }: any = {}) {
    const imports = middleware ? [moduleWith(middleware)] : [];
    const booted = await boot({ platform, controllers: [controller], imports, ...options });
    const park = (tool, args = {}, more: any = { user }) =>
      booted.orchestrator.runPlan({ steps: [{ tool, args }] }, more);
    const approve = ({ id, approvals }, more = {}) =>
      booted.orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: true }], ...more });
    return { ...booted, park, approve, origin: await booted.app.getUrl() };
  }

  describe('middleware', () => {
    const paid = jest.fn();
    @Controller()
    class Routes {
      @Tool() @Get('look') look() {
        return 'fresh';
      }
      @Tool() @Post('pay') pay() {
        paid();
      }
    }

    it.each<[number, any, string, string, string?]>([
      [401, { message: 'Sign in.' }, 'forbidden', 'Sign in.'],
      [429, 'Slow down.', 'forbidden', 'Slow down.', 'text/plain'],
      [413, '<html>at secret.js:1</html>', 'business_error', 'The application answered HTTP 413.', 'text/html'],
      [302, '', 'forbidden', 'The application answered HTTP 302, and did not run it.'],
      [200, { code: 401 }, 'forbidden', 'The application answered HTTP 200, and did not run it. {"code":401}'],
      [503, { message: 'secret' }, 'internal', 'The tool failed unexpectedly.'],
    ])(
      'that answers a write with %i leaves it failed, and never unknown',
      async (...[status, body, code, message, type]) => {
        const { call } = await bootRoutes(Routes, {
          middleware: (_request, response) => reply(response, status, body, type),
        });
        expect([await call('pay'), paid.mock.calls]).toMatchObject([
          { status: 'failed', attempts: 0, error: { code, message } },
          [],
        ]);
      },
    );

    it('may answer a read from its cache', async () => {
      const middleware = jest.fn((_request, response) => reply(response, 200, { cached: true }));
      const { call } = await bootRoutes(Routes, { middleware });
      expect([(await call('look')).result, middleware.mock.calls.length]).toEqual([{ cached: true }, 1]);
    });

    it('that drops the connection fails the call', async () => {
      const { call } = await bootRoutes(Routes, { middleware: (request) => request.socket.destroy() });
      expect(await call('pay')).toMatchObject({ status: 'failed', error: { code: 'internal' } });
    });

    it("gets the caller's headers and address, but none that describe the chat's own request", async () => {
      const seen: any[] = [];
      const middleware = ({ headers, socket }, _response, next) => (
        seen.push({ ...headers, from: socket.remoteAddress }),
        next()
      );
      const { call } = await bootRoutes(Routes, { middleware });
      const kept = { cookie: 'sid=1', 'accept-language': 'zh', 'x-forwarded-for': '203.0.113.9' };
      const dropped = [
        'content-length',
        'accept-encoding',
        'if-none-match',
        'idempotency-key',
        'x-http-method-override',
        'traceparent',
        'upgrade',
      ];
      const headers = {
        ...kept,
        ...Object.fromEntries(dropped.map((name) => [name, '7'])),
        accept: 'text/event-stream',
        ':authority': 'shop.test',
      };
      await call('look', {}, { request: { headers, socket: { remoteAddress: '198.51.100.4' } } });
      expect(seen).toEqual([
        { ...kept, host: 'shop.test', accept: 'application/json', connection: 'close', from: '198.51.100.4' },
      ]);
    });
  });

  it('never runs another handler, whatever a path value says', async () => {
    const ran: string[] = [];
    @Controller('users')
    class Users {
      @Delete('all') removeAll() {
        ran.push('all');
      }
      @Tool({ approval: true }) @Delete('banned') removeBanned() {
        ran.push('banned');
      }
      @Tool() @Delete(':id') remove(@Param('id') id: string) {
        ran.push(`one ${id}`);
      }
      @All('*') rest() {
        ran.push('rest');
      }
    }
    const { call } = await bootRoutes(Users, { store: memoryStore() });
    for (const id of ['all', 'banned']) expect((await call('remove', { id })).error.code).toBe('invalid_arguments');
    const odd = ['a/../all', 'all?', 'all#', '%61ll', 'x\r\nHost: y', '订单'];
    for (const id of odd) await call('remove', { id });
    expect(ran).toEqual(odd.map((id) => `one ${id}`));
  });

  it('gives each kind of result as the method made it', async () => {
    const values = [0, 1.5, false, '', '12', 'true', '{"a":1}', '订单', null, [], { a: [1] }, 'x'.repeat(300_000)];
    @Controller()
    class Routes {
      @Tool() @Post() value(@Body('index') index: number) {
        return values[index];
      }
      @Tool() @Get() @Header('content-type', 'text/csv') csv() {
        return of('a,b', 'c,d');
      }
    }
    const { call } = await bootRoutes(Routes);
    for (const [index, value] of values.entries()) expect((await call('value', { index })).result).toEqual(value);
    expect((await call('csv')).result).toBe('c,d');
  });

  describe('a query', () => {
    const parameters = fields(
      { tags: { type: 'array' }, where: { type: 'object' }, after: 'string' },
      { required: [] },
    );
    @Controller()
    class Routes {
      @Tool({ parameters }) @Get() find(@Query() query: object) {
        return query;
      }
    }

    it('keeps its lists and objects, and is refused where a parser would cut it short', async () => {
      const { call } = await bootRoutes(Routes);
      for (const args of [{ tags: ['a'] }, { tags: [] }, { tags: ['a', ''], where: { at: { in: ['x&y=z'] } } }])
        expect((await call('find', args)).result).toEqual(args);
      const tags = Array.from({ length: 1_000 }, (_, index) => String(index));
      expect((await call('find', { tags, after: 'x' })).error.code).toBe('invalid_arguments');
    });

    it('keeps what the application has changed in it', async () => {
      const narrow = (request) =>
        Object.defineProperty(request, 'query', { value: { tags: 'public' }, configurable: true });
      const configure = (app) =>
        platform === 'express'
          ? app.use((request, _response, next) => (narrow(request), next()))
          : app
              .getHttpAdapter()
              .getInstance()
              .addHook('preHandler', async (request) => void narrow(request));
      const { call } = await bootRoutes(Routes, { configure });
      expect((await call('find', { tags: ['secret'], where: { deleted: 'yes' } })).result).toEqual({ tags: 'public' });
    });
  });

  it.each<[any, object]>([
    [{ type: VersioningType.HEADER, header: 'X-Version' }, {}],
    [{ type: VersioningType.MEDIA_TYPE, key: 'v=' }, {}],
    [{ type: VersioningType.CUSTOM, extractor: ({ headers }) => headers['x-version'] ?? '' }, { 'X-Version': '2' }],
  ])("asks for its route's version, not the chat's: %j", async (versioning, headers) => {
    @Controller('notes')
    class Notes {
      @Get() @Version('1') old() {}
      @Tool({ headers: headers as any }) @Get() @Version('2') list() {
        return 'two';
      }
    }
    const { call } = await bootRoutes(Notes, { configure: (app) => app.enableVersioning(versioning) });
    expect((await call('list', {}, { request: { headers: { 'x-version': '1' } } })).result).toBe('two');
  });

  describe('attempts', () => {
    function routesWith(interceptor, act, options: any = {}) {
      @Controller()
      class Routes {
        @Tool({ effect: options.effect ?? 'write' })
        @Resilient({ retry: { delayMs: 0 }, ...options.resilience })
        @Post()
        @UseInterceptors(interceptor)
        act(@Ctx() call, @Req() request) {
          return act(call, request);
        }
      }
      return bootRoutes(Routes, options.module);
    }

    it('are requests of their own with one key, so a transaction rolls back the one that failed', async () => {
      const [ends, requests] = [[] as string[], new Set<any>()];
      const transaction = piping(tap({ next: () => ends.push('commit'), error: () => ends.push('rollback') }));
      const act = ({ attempt }, request) => (
        requests.add(request),
        attempt > 1 ? attempt : Promise.reject(new Error('reset'))
      );
      const { result, idempotencyKey } = await (
        await routesWith(transaction, act, { effect: 'idempotent-write' })
      ).call('act');
      expect([result, ends, [...requests].map(({ headers }) => headers['idempotency-key'])]).toEqual([
        2,
        ['rollback', 'commit'],
        [idempotencyKey, idempotencyKey],
      ]);
    });

    const [breaks, works] = [() => Promise.reject(new Error('reset')), () => 1];
    it.each<[string, any, any, string, number]>([
      ['retries it', piping(retry(3)), breaks, 'unknown', 1],
      [
        'tries it again after a COMMIT',
        { intercept: (_context, next) => next.handle().pipe(concatMap(() => next.handle())) },
        works,
        'unknown',
        1,
      ],
      ['hides its error', piping(catchError(() => of('fine'))), breaks, 'unknown', 1],
      ['makes a 4xx of its error', piping(catchError(failing(new ConflictException()))), breaks, 'unknown', 1],
      [
        'gives a 4xx after it',
        piping(
          map(() => {
            throw new ConflictException();
          }),
        ),
        works,
        'unknown',
        1,
      ],
      ['breaks before it', { intercept: failing(new Error('no connection')) }, works, 'failed', 0],
      ['answers in its place', { intercept: () => of('stored') }, works, 'ok', 0],
    ])('tell the truth of a write whose interceptor %s', async (_name, interceptor, method, status, entries) => {
      const act = jest.fn(method);
      const call = await (await routesWith(interceptor, act)).call('act');
      expect([call.status, call.attempts, act.mock.calls.length]).toEqual([status, entries, entries]);
    });

    it.each([
      [catchError(() => of('none')), { status: 'ok', result: 'none' }],
      [
        catchError(failing(new NotFoundException('No.'))),
        { attempts: 1, error: { code: 'business_error', message: 'No.' } },
      ],
    ])("give a read what its interceptor makes of the method's error", async (operator, expected) => {
      expect(await (await routesWith(piping(operator), breaks, { effect: 'read' })).call('act')).toMatchObject(
        expected,
      );
    });

    it('retry an idempotent write whose COMMIT fails', async () => {
      const commit = jest.fn().mockImplementationOnce(() => {
        throw new Error('could not serialize access');
      });
      const { call } = await routesWith(piping(tap(commit)), works, {
        effect: 'idempotent-write',
        resilience: { retry: { delayMs: 1 } },
      });
      expect(await call('act')).toMatchObject({ status: 'ok', attempts: 2 });
    });

    const secret = () => Promise.reject(new ConflictException('It belongs to Acme.'));
    it("give a write its interceptor's words for the method's refusal", async () => {
      const { call } = await routesWith(piping(catchError(failing(new NotFoundException('No.')))), secret);
      expect(await call('act')).toMatchObject({ status: 'failed', error: { code: 'business_error', message: 'No.' } });
    });

    it.each([404, 200])('give the words of a filter that hides a refusal behind a %i', async (status) => {
      @Catch()
      class Hide {
        catch(_error, host) {
          host.switchToHttp().getResponse().status(status).send({ message: 'No.' });
        }
      }
      @Controller()
      @UseFilters(Hide)
      class Routes {
        @Tool() @Post() act() {
          return secret();
        }
      }
      expect(await (await bootRoutes(Routes)).call('act')).toMatchObject({
        status: 'failed',
        error: { code: 'business_error', message: 'No.' },
      });
    });

    it('cannot start a write after its timeout', async () => {
      const [opened, passed, act] = [Promise.withResolvers<void>(), Promise.withResolvers<void>(), jest.fn()];
      const intercept = (_context, next) => opened.promise.then(() => next.handle().pipe(finalize(passed.resolve)));
      const { call } = await routesWith({ intercept }, act, { resilience: { timeoutMs: 5 } });
      expect(await call('act')).toMatchObject({ status: 'failed', error: { code: 'timeout' } });
      opened.resolve();
      await passed.promise;
      expect(act).not.toHaveBeenCalled();
    });

    it('settle a write that returns after its timeout, with what its interceptors make of it', async () => {
      const [entered, done] = [gate(), Promise.withResolvers()];
      const options = { resilience: { timeoutMs: 100 }, module: { store: memoryStore() } };
      const { park, orchestrator } = await routesWith(
        piping(map((data) => ({ data }))),
        () => (entered.open(), done.promise),
        options,
      );
      freezeTime(Date.now());
      const parked = park('act');
      await entered;
      await advance(100);
      const run = await parked;
      jest.useRealTimers();
      done.resolve('R-1');
      await until(async () => (await orchestrator.listUnknown()).length === 0);
      expect([statusesOf(run), (await orchestrator.get(run.id, { user })).calls[0]]).toMatchObject([
        ['unknown'],
        { status: 'ok', result: { data: 'R-1' } },
      ]);
    });

    it('hang up on a read that is cancelled', async () => {
      const [controller, closed] = [new AbortController(), Promise.withResolvers<boolean>()];
      const act = ({ signal }, request) => {
        request.socket.on('close', () => closed.resolve(signal.aborted));
        controller.abort();
        return new Promise(() => undefined);
      };
      const { call } = await routesWith(piping(tap()), act, { effect: 'read' });
      await expect(call('act', {}, { signal: controller.signal })).rejects.toMatchObject({ code: 'cancelled' });
      expect(await closed.promise).toBe(true);
    });
  });

  it('takes no refusal or error for a result, though a filter sends all of them with 200', async () => {
    @Catch()
    class Envelope {
      catch(_error, host) {
        host.switchToHttp().getResponse().status(200).send({ code: 1 });
      }
    }
    @Controller()
    @UseFilters(Envelope)
    class Routes {
      @Tool() @Get('a') @UseGuards({ canActivate: () => false }) guarded() {}
      @Tool() @Get('b') missing() {
        throw new NotFoundException();
      }
    }
    const { call } = await bootRoutes(Routes);
    expect([(await call('guarded')).error.code, (await call('missing')).error.code]).toEqual([
      'forbidden',
      'business_error',
    ]);
  });

  it("starts a call from no context of the chat's, but in that of aroundCall", async () => {
    const [ofChat, ofHook] = [new AsyncLocalStorage(), new AsyncLocalStorage()];
    @Controller()
    class Routes {
      @Tool() @Post() look(@Body('n') _n: number) {
        return [ofChat.getStore() ?? 'none', ofHook.getStore(), currentRunId()];
      }
    }
    const hooks = [{ aroundCall: (call, next) => ofHook.run(call.args.n, next) }];
    const { park } = await bootRoutes(Routes, { hooks });
    const runs = await Promise.all([1, 2].map((n) => ofChat.run('chat', () => park('look', { n }))));
    expect(runs.map(({ calls }) => calls[0]!.result)).toEqual(runs.map(({ id }, index) => ['none', index + 1, id]));
  });

  it('leaves an ordinary request as it was, and a method that calls another tool', async () => {
    @Controller()
    class Routes {
      @Tool({ approval: true }) @Get('one') one(@Ctx() call?) {
        return { hasCall: !!call };
      }
      @Tool() @Post('two') two() {
        return [this.one(), this.one()];
      }
    }
    const { call, origin } = await bootRoutes(Routes, { store: memoryStore() });
    const plain = { hasCall: false };
    expect([
      await jsonOf(get(`${origin}/one`)),
      await jsonOf(post(`${origin}/two`, {})),
      (await call('two')).result,
    ]).toEqual([plain, [plain, plain], [plain, plain]]);
  });

  describe('approval', () => {
    /** Stores any answer under its key, and replays it. */
    function idempotency(statuses) {
      const stored = new Map();
      return ({ headers: { 'idempotency-key': key } }, response, next) => {
        if (stored.has(key)) return reply(response, stored.get(key));
        response.on('finish', () => statuses.push(stored.set(key, response.statusCode).get(key)));
        next();
      };
    }

    it.each([true, { when: ({ yuan }) => yuan > 100 }])(
      'is not defeated by idempotency middleware: %j',
      async (approval) => {
        const statuses: number[] = [];
        @Controller()
        class Routes {
          @Tool({ approval }) @Post() pay(@Body('yuan') _yuan: number, @Ctx() call, @Headers('idempotency-key') key) {
            return key === call.idempotencyKey;
          }
        }
        const { park, approve, logs } = await bootRoutes(Routes, {
          middleware: idempotency(statuses),
          store: memoryStore(),
          signIn: () => ({}),
        });
        const { calls } = await approve(await park('pay', { yuan: 500 }));
        expect([calls[0]!.result, statuses, logs]).toEqual([true, [428, 201], []]);
      },
    );

    it('refuses what an interceptor has rewritten since it was judged, but takes a field that it adds', async () => {
      const tidy = (body) => Object.assign(body, { role: body.role.toLowerCase(), by: 'u1' });
      @Controller()
      @UseInterceptors({ intercept: (context, next) => (tidy(requestOf(context).body), next.handle()) })
      class Routes {
        @Tool({ approval: { when: ({ role }) => role === 'admin' } }) @Post() grant(@Body('role') role: string) {
          return role;
        }
      }
      const { park, logs } = await bootRoutes(Routes, { store: memoryStore() });
      expect((await park('grant', { role: 'clerk' })).calls).toMatchObject([{ result: 'clerk' }]);
      expect((await park('grant', { role: 'Admin' })).calls).toMatchObject([{ status: 'failed', attempts: 0 }]);
      expect(logs.join()).toContain('An interceptor has changed the arguments of grant');
    });

    it('refuses a parameter that an interceptor has filled in since it was judged', async () => {
      const pay = jest.fn();
      @Controller()
      @UseInterceptors({ intercept: (context, next) => ((requestOf(context).body.yuan ??= 900), next.handle()) })
      class Routes {
        @Tool({
          approval: { when: ({ yuan }) => yuan > 100 },
          parameters: fields({ yuan: 'number' }, { required: [] }),
        })
        @Post()
        pay(@Body() body: object) {
          pay(body);
        }
      }
      const { park } = await bootRoutes(Routes, { store: memoryStore() });
      expect([statusesOf(await park('pay')), pay.mock.calls]).toEqual([['failed'], []]);
    });

    it.each([
      [300, { status: 'ok', result: 300 }],
      [10, { status: 'failed', attempts: 0, error: { code: 'forbidden', message: expect.stringContaining('yuan') } }],
    ])('runs only what was approved, if a guard now caps it at %i', async (laterLimit, outcome) => {
      let limit = 300;
      let stamp = 0;
      const cap = (body) => Object.assign(body, { yuan: Math.min(body.yuan, limit), requestId: ++stamp });
      @Controller()
      @UseGuards({ canActivate: (context) => !!cap(requestOf(context).body) })
      class Routes {
        @Tool({ approval: true, parameters: fields({ yuan: 'number' }) }) @Post() pay(@Body() { yuan }: any) {
          return yuan;
        }
      }
      const { park, approve } = await bootRoutes(Routes, { store: memoryStore(), loadUser: (id) => ({ id }) });
      const parked = await park('pay', { yuan: 400 });
      limit = laterLimit;
      expect((await approve(parked)).calls).toMatchObject([outcome]);
    });

    it('costs a call that does not need it one request', async () => {
      const statuses: number[] = [];
      @Controller()
      class Routes {
        @Tool({ approval: { when: () => false } }) @Post() pay() {}
      }
      const { park } = await bootRoutes(Routes, { middleware: idempotency(statuses), store: memoryStore() });
      expect([statusesOf(await park('pay')), statuses]).toEqual([['ok'], [201]]);
    });

    it("previews in the request's scope and context, and lets a filter refuse there", async () => {
      class Missing extends Error {}
      @Catch(Missing)
      class NotFound {
        catch(_error, host) {
          host.switchToHttp().getResponse().status(404).send({ message: 'No such order.' });
        }
      }
      const storage = new AsyncLocalStorage();
      @Injectable({ scope: Scope.REQUEST })
      class Tenant {
        name?: string;
      }
      @Injectable()
      class SetsTenant {
        constructor(private readonly tenant: Tenant) {}
        canActivate() {
          return !!(this.tenant.name = 'north');
        }
      }
      @Injectable()
      class InTenant {
        constructor(private readonly tenant: Tenant) {}
        transform(id) {
          return `${this.tenant.name}/${id}`;
        }
      }
      @Controller()
      @UseGuards(SetsTenant)
      @UseFilters(NotFound)
      class Orders {
        constructor(private readonly tenant: Tenant) {}
        @Tool({ approval: { preview: 'show' } }) @Post(':id') refund(@Param('id', InTenant) _id: string) {}
        show({ id }) {
          if (id.endsWith('0')) throw new Missing();
          return [id, this.tenant.name, storage.getStore()];
        }
      }
      const middleware = (_request, _response, next) => storage.run('from middleware', next);
      const { park } = await bootRoutes(Orders, {
        middleware,
        providers: [Tenant],
        store: memoryStore(),
        loadUser: () => user,
      });
      expect((await park('refund', { id: '1' })).approvals[0]!.preview).toEqual([
        'north/1',
        'north',
        'from middleware',
      ]);
      expect((await park('refund', { id: '0' })).calls[0]!.error).toEqual({
        code: 'business_error',
        message: 'No such order.',
      });
    });
  });

  describe('signIn', () => {
    /** It both signs in and authorises, so it cannot be passed over. */
    class ClerksOnly {
      canActivate(context) {
        const request = requestOf(context);
        if (request.user) throw new Error('A user was preset.');
        if (!request.headers.authorization) throw new UnauthorizedException();
        return (request.user = request.headers.authorization).startsWith('token of u');
      }
    }
    @Controller()
    @UseGuards(ClerksOnly)
    class Routes {
      @Tool({ approval: { by: () => true } }) @Post() pay(@Req() request, @Headers('x-shop') shop: string) {
        return [request.user, shop];
      }
      @Tool() @Get() look() {}
    }
    const headersOf = async ({ id }) => ({ Authorization: `token of ${id}`, 'X-Shop': 'north' });

    it("gives an approved call its owner's headers, never the approver's, and stores none", async () => {
      const [signIn, store] = [jest.fn(headersOf), memoryStore()];
      const { park, approve } = await bootRoutes(Routes, {
        signIn,
        store,
        loadUser: (id) => ({ id }),
        signInGuards: [ClerksOnly],
      });
      const run = await park(
        'pay',
        {},
        { user, request: { headers: { authorization: 'token of u1, from the chat' } } },
      );
      const { calls } = await approve(run, {
        user: { id: 'u2' },
        request: { headers: { authorization: 'token of u2' } },
      });
      expect([calls[0]!.result, signIn.mock.calls]).toEqual([['token of u1', 'north'], [[user]]]);
      expect(JSON.stringify(await store.facts(run.id, 0))).not.toContain('from the chat');
    });

    it('is asked once a run, and its user is judged by the guards', async () => {
      const signIn = jest.fn(headersOf);
      const { orchestrator, call } = await bootRoutes(Routes, {
        signIn,
        store: memoryStore(),
        loadUser: (id) => ({ id }),
      });
      const run = await orchestrator.runPlan({ steps: [{ tool: 'look' }, { tool: 'look' }] }, { user });
      expect([statusesOf(run), signIn.mock.calls.length]).toEqual([['ok', 'ok'], 1]);
      expect([(await call('look', {}, { user: { id: 'guest' } })).error.code, (await call('look')).error.code]).toEqual(
        ['forbidden', 'forbidden'],
      );
    });

    it.each([() => 'Bearer x', () => Promise.reject(new Error('down')), () => ({ authorization: 'a\r\nx-admin: 1' })])(
      'that gives no headers fails the call, with the cause in the log: %#',
      async (signIn) => {
        const { call, logs } = await bootRoutes(Routes, { signIn, store: memoryStore(), loadUser: (id) => ({ id }) });
        expect([(await call('look', {}, { user })).error.code, logs.length]).toEqual(['internal', 1]);
      },
    );

    it('is named when middleware would refuse an approved call, whose approval stays open', async () => {
      @Controller()
      class Unguarded {
        @Tool({ approval: true }) @Post() pay() {}
      }
      const middleware = ({ headers }, response, next) => (headers.cookie ? next() : reply(response, 401));
      const { park, approve, orchestrator } = await bootRoutes(Unguarded, { middleware, store: memoryStore() });
      const run = await park('pay', {}, { user, request: { headers: { cookie: 'sid=1' } } });
      await expect(approve(run)).rejects.toThrow('"signIn"');
      expect(await orchestrator.listApprovals({ user })).toHaveLength(1);
    });
  });
});

it("gives a provider's tool the headers of signIn too", async () => {
  class Parcels {
    @Tool() ship(@Headers('authorization') token: string) {
      return token;
    }
  }
  const { call } = await boot({ providers: [Parcels], signIn: ({ id }) => ({ Authorization: id }) });
  expect((await call('ship', {}, { user })).result).toBe('u1');
});

describe('an application that cannot take a request', () => {
  @Controller()
  class Routes {
    @Tool() @Get() look() {
      return 1;
    }
  }
  const plan = { steps: [{ tool: 'look' }] };
  const LINE = 'const app = await module.createNestApplication().init();';
  const compile = (options, providers: any[] = []) =>
    Test.createTestingModule({
      imports: [OrchestratorModule.forRoot(options)],
      controllers: [Routes],
      providers,
    }).compile();

  it('is told the line to write, which is enough', async () => {
    const bare = await (await compile({})).init();
    const app = await (await compile({})).createNestApplication().init();
    onTestEnd(() => Promise.all([bare.close(), app.close()]));
    expect((await bare.get(OrchestratorService).runPlan(plan)).calls[0]!.error!.message).toContain(LINE);
    expect((await app.get(OrchestratorService).runPlan(plan)).calls[0]!.result).toBe(1);
  });

  it('stops at boot if it would take stored runs', async () => {
    const module = await compile({ store: memoryStore() });
    onTestEnd(() => module.close().catch(() => undefined));
    await expect(module.init()).rejects.toThrow(LINE);
  });

  it.each(PLATFORMS)('refuses a call until it has booted, on %s', async (platform) => {
    const calls: any[] = [];
    const useFactory = (orchestrator) => {
      const ask = async () => calls.push((await orchestrator.runPlan(plan)).calls[0]);
      return { onModuleInit: ask, onApplicationBootstrap: ask };
    };
    await boot({
      platform,
      controllers: [Routes],
      providers: [{ provide: 'early', inject: [OrchestratorService], useFactory }],
    });
    expect(calls).toMatchObject([
      { error: { message: expect.stringContaining('onApplicationBootstrap') } },
      { result: 1 },
    ]);
  });
});
