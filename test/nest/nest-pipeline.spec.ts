import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import {
  Controller,
  createParamDecorator,
  Get,
  Headers,
  Inject,
  Injectable,
  Module,
  Req,
  Scope,
  SetMetadata,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, Reflector, REQUEST } from '@nestjs/core';
import { Arg, Ctx, getToolCall, Resilient, Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { catchError, concatMap, finalize, map, of, retry, tap } from 'rxjs';
import { boot, read, write } from '../support/boot.js';
import { advance, elapse, freezeTime, never, sleep } from '../support/time.js';

const admin = { user: { id: 1, role: 'admin' } };
const guest = { user: { id: 2, role: 'guest' } };
const globally = (provide, useValue) => ({ provide, useValue });

@Injectable()
class RoleGuard {
  constructor(private readonly reflector: Reflector) {}
  canActivate(context) {
    return context.switchToHttp().getRequest().user?.role === this.reflector.get('role', context.getHandler());
  }
}

@Injectable()
class Payments {
  @Tool({ effect: 'read' })
  @UseGuards(RoleGuard)
  @SetMetadata('role', 'admin')
  balance(@Arg('user', { optional: true }) _user: unknown) {
    return 5;
  }
}

describe('guards', () => {
  it("see the caller and the method's metadata, and never the model's arguments as the request", async () => {
    const { call } = await boot({ providers: [Payments] });
    expect((await call('balance', {}, admin)).result).toBe(5);
    expect((await call('balance', {}, { request: admin })).result).toBe(5);
    for (const options of [guest, {}, { request: admin, ...guest }]) {
      expect(await call('balance', admin, options)).toMatchObject({ attempts: 0, error: { code: 'forbidden' } });
    }
  });

  it('see the validated call, also for a tool registered at run time', async () => {
    const seen: any[] = [];
    const guard = { canActivate: (context) => seen.push([context.getType(), getToolCall(context)]) };
    const { call } = await boot({ providers: [globally(APP_GUARD, guard)], tools: [write('pay')] });
    await call('pay', { a: 1 }, admin);
    expect(seen).toMatchObject([['tool', { tool: 'pay', effect: 'write', args: { a: 1 }, ...admin }]]);
  });

  @Injectable({ scope: Scope.REQUEST })
  class ScopedGuard {
    constructor(@Inject(REQUEST) private readonly request) {}
    canActivate() {
      return this.request.user.role === 'admin';
    }
  }
  class Open {
    @Tool({ effect: 'read' }) look() {}
  }
  const scopedGuard = { provide: APP_GUARD, useClass: ScopedGuard, scope: Scope.REQUEST };

  it.each(['look', 'registered'])('that are global and request-scoped apply to %s', async (tool) => {
    const { call } = await boot({ providers: [Open, scopedGuard], tools: [read('registered')] });
    expect([(await call(tool, {}, admin)).status, (await call(tool, {}, guest)).status]).toEqual(['ok', 'failed']);
  });

  it.each([
    [[{ provide: Payments, useFactory: () => new Payments() }]],
    [[{ provide: 'open', useValue: new Open() }, scopedGuard]],
  ])('that Nest would skip stop the boot', async (providers) => {
    await expect(boot({ providers })).rejects.toThrow(/Nest would skip \w+Guard/);
  });

  it('are given up on after 60 s, and cannot start the method later', async () => {
    let entered = 0;
    const guard = { canActivate: () => sleep(90_000).then(() => true) };
    const { call } = await boot({ providers: [globally(APP_GUARD, guard)], tools: [write('pay', () => entered++)] });
    freezeTime();
    expect((await elapse(call('pay'))).error.code).toBe('wait_timeout');
    await advance(60_000);
    expect(entered).toBe(0);
  });
});

describe.each([Scope.DEFAULT, Scope.REQUEST, Scope.TRANSIENT])('enhancer classes of scope %i', (scope) => {
  @Injectable({ scope })
  class AdminsOnly {
    constructor(@Inject('role') private readonly role) {}
    canActivate(context) {
      return context.switchToHttp().getRequest().user?.role === this.role;
    }
  }
  @Injectable({ scope })
  class Envelope {
    intercept(_context, next) {
      return next.handle().pipe(map((data) => ({ data })));
    }
  }
  @Injectable()
  class Loud {
    transform(role) {
      return role.toUpperCase();
    }
  }
  const Role = createParamDecorator((_data, context) => context.switchToHttp().getRequest().user.role);

  @Controller('accounts')
  @UseGuards(AdminsOnly)
  class Accounts {
    @Tool({ effect: 'read' })
    @Get()
    @UseInterceptors(Envelope)
    promote(@Role(Loud) role) {
      return role;
    }
  }

  it.each([
    ['a controller', { controllers: [Accounts], providers: [] }],
    ['a provider under another token', { providers: [{ provide: 'accounts', useClass: Accounts }] }],
  ])('run on the tools of %s', async (_name, metadata) => {
    @Module({ ...metadata, providers: [...metadata.providers, { provide: 'role', useValue: 'admin' }] })
    class AccountsModule {}
    const { call } = await boot({ imports: [AccountsModule] });
    expect(await call('promote', {}, guest)).toMatchObject({ attempts: 0, error: { code: 'forbidden' } });
    expect((await call('promote', {}, admin)).result).toEqual({ data: 'ADMIN' });
  });
});

describe('interceptors', () => {
  const piping = (operator) => ({ intercept: (_context, next) => next.handle().pipe(operator) });

  it('are passed anew by each attempt, so a transaction rolls back the one that failed', async () => {
    const ends: string[] = [];
    const end = (how) => () => void ends.push(how);
    class Flaky {
      @Tool({ effect: 'idempotent-write' })
      @Resilient({ retry: { delayMs: 0 } })
      @UseInterceptors(piping(map((data) => ({ data }))), piping(tap({ next: end('commit'), error: end('rollback') })))
      save(@Ctx() { attempt }) {
        return attempt > 1 ? attempt : Promise.reject(new Error('down'));
      }
    }
    const { call } = await boot({ providers: [Flaky] });
    expect([(await call('save')).result, ends]).toEqual([{ data: 2 }, ['rollback', 'commit']]);
  });

  it('has an idempotent write retried after a failed COMMIT, whose own error retry.when sees', async () => {
    const commit = jest.fn().mockRejectedValueOnce(Object.assign(new Error('Conflict.'), { code: '40001' }) as never);
    const intercept = (_context, next) => next.handle().pipe(concatMap(async (value) => (await commit(), value)));
    const resilience = { retry: { delayMs: 1, when: ({ code }) => code === '40001' } };
    const tools = [write('pay', undefined, { effect: 'idempotent-write', resilience })];
    const { call } = await boot({ providers: [globally(APP_INTERCEPTOR, { intercept })], tools });
    expect(await call('pay')).toMatchObject({ status: 'ok', attempts: 2 });
  });

  it('cannot start a write after its timeout, which then counts as not made', async () => {
    const [opened, passed, pay] = [Promise.withResolvers<void>(), Promise.withResolvers<void>(), jest.fn()];
    const intercept = (_context, next) => opened.promise.then(() => next.handle().pipe(finalize(passed.resolve)));
    const tools = [write('pay', pay, { resilience: { timeoutMs: 5 } })];
    const { call } = await boot({ providers: [globally(APP_INTERCEPTOR, { intercept })], tools });
    expect(await call('pay')).toMatchObject({ status: 'failed', attempts: 0, error: { code: 'timeout' } });
    opened.resolve();
    await passed.promise;
    expect(pay).not.toHaveBeenCalled();
  });

  it.each([retry(3), catchError(() => of('fine'))])('cannot repeat a write or hide its doubt', async (operator) => {
    const providers = [globally(APP_INTERCEPTOR, piping(operator))];
    const { call } = await boot({ providers, tools: [write('pay', () => Promise.reject(new Error('reset')))] });
    expect(await call('pay')).toMatchObject({ status: 'unknown', attempts: 1 });
  });

  it('that hang do not hang the run', async () => {
    const { call } = await boot({ providers: [globally(APP_INTERCEPTOR, { intercept: never })], tools: [read('t')] });
    freezeTime();
    expect((await elapse(call('t'))).status).toBe('failed');
  });
});

it('leaves exception filters out', async () => {
  const filter = { catch: (_error, host) => host.switchToHttp().getResponse().json({}) };
  const tools = [read('t', () => Promise.reject(new ToolError('No.')))];
  const { call } = await boot({ providers: [globally(APP_FILTER, filter)], tools });
  expect((await call('t')).error.message).toBe('No.');
});

it("fills Nest's parameter decorators from the caller's request", async () => {
  const UserId = createParamDecorator((_data, context) => context.switchToHttp().getRequest().user.id);
  class Who {
    @Tool({ effect: 'read' })
    who(@UserId() id, @Arg('a') a: string, @Headers('X-Tenant') tenant, @Req() request) {
      return [id, a, tenant, request.ip];
    }
  }
  const { call } = await boot({ providers: [Who] });
  const request = { ...admin, ip: '::1', headers: { 'x-tenant': 't' } };
  expect((await call('who', { a: 'x' }, { request })).result).toEqual([1, 'x', 't', '::1']);
});

it('makes a request-scoped provider once a run', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Cart {
    items = 0;
    constructor(@Inject(REQUEST) private readonly request) {}
    @Tool({ effect: 'read' })
    add() {
      return [this.request.user.id, ++this.items];
    }
  }
  const { play } = await boot({ providers: [Cart] });
  const runs = await Promise.all([admin, guest].map((options) => play([callsTool('add'), callsTool('add')], options)));
  expect(runs.map(({ answers }) => answers)).toEqual([
    [
      [1, 1],
      [1, 2],
    ],
    [
      [2, 1],
      [2, 2],
    ],
  ]);
});

it("keeps each caller's AsyncLocalStorage through shared queues and retries", async () => {
  const storage = new AsyncLocalStorage();
  const handler = (_args, { attempt }) =>
    sleep(1).then(() => (attempt > 1 ? storage.getStore() : Promise.reject(new Error('x'))));
  const resilience = {
    concurrency: { limit: 1 },
    rateLimit: { calls: 2, perMs: 5 },
    retry: { delayMs: 1 },
    breaker: false,
  };
  const { play } = await boot({ tools: [read('who', handler, { resilience })], limits: { maxParallel: 1 } });
  const users = ['a', 'b', 'c'];
  const runs = await Promise.all(
    users.map((user) => storage.run(user, () => play([[callsTool('who'), callsTool('who')]]))),
  );
  expect(runs.map(({ answers }) => answers)).toEqual(users.map((user) => [user, user]));
});

it.each([Scope.DEFAULT, Scope.REQUEST])('keeps the async context that a guard enters, in scope %s', async (scope) => {
  const storage = new AsyncLocalStorage<string>();
  @Injectable({ scope })
  @UseGuards({ canActivate: () => storage.enterWith('tenant') ?? true })
  class Tenants {
    @Tool({ effect: 'read' }) whose() {
      return storage.getStore();
    }
  }
  expect((await (await boot({ providers: [Tenants] })).call('whose')).result).toBe('tenant');
});
