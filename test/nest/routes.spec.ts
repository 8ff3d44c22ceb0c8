import { jest } from '@jest/globals';
import {
  Body,
  Catch,
  Controller,
  DefaultValuePipe,
  Delete,
  Get,
  Headers,
  HttpCode,
  HttpException,
  Inject,
  Injectable,
  NotFoundException,
  Param,
  ParseIntPipe,
  Patch,
  Post,
  Query,
  Redirect,
  Req,
  Res,
  Scope,
  Sse,
  UnauthorizedException,
  UnprocessableEntityException,
  UploadedFile,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
  VersioningType,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, REQUEST } from '@nestjs/core';
import { plainToInstance, Transform, Type } from 'class-transformer';
import { IsBoolean, IsEmail, IsInt, IsOptional, IsString, Max, ValidateNested } from 'class-validator';
import { Arg, getToolCall, OrchestratorService, Resilient, Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { catchError, map, throwError } from 'rxjs';
import { z } from 'zod';
import { boot, fields, read, statusesOf, write } from '../support/boot.js';
import { HeaderGuard, jsonOf, PLATFORMS, post } from '../support/http.js';

const user = { id: 'u1' };
const piping = (options) => ({ provide: APP_PIPE, useValue: new ValidationPipe(options) });
const requestOf = (context) => context.switchToHttp().getRequest();

describe("a route's parameters", () => {
  class Change {
    @IsOptional() @IsInt() id?: number;
    @IsString() title!: string;
  }

  it('are one flat object, and its verb gives its effect', async () => {
    @Controller('orgs/:org/notes')
    class Notes {
      @Tool() @Get() list(
        @Query('q') q: string,
        @Query('page', ParseIntPipe) page: number,
        @Query('size', new DefaultValuePipe(20), ParseIntPipe) size: number,
      ) {
        return [q, page, size];
      }
      @Tool() @Patch(':id') change(@Param('id', ParseIntPipe) id: number, @Body() body: Change) {
        return [id, body];
      }
      @Tool() @Post() addAll(@Body() titles: string[]) {
        return titles;
      }
      @Tool({ parameters: z.object({ org: z.string(), text: z.string().min(2) }) }) @Post('raw') raw(
        @Body() body: object,
      ) {
        return body;
      }
    }
    const { registry, call } = await boot({ controllers: [Notes] });
    expect(
      registry
        .list()
        .slice(0, 2)
        .map(({ effect, parameters }) => [effect, parameters]),
    ).toEqual([
      [
        'read',
        fields(
          { org: 'string', q: 'string', page: 'integer', size: { type: 'integer', default: 20 } },
          { required: ['org', 'page'] },
        ),
      ],
      ['write', fields({ id: 'integer', org: 'string', title: 'string' })],
    ]);
    expect((await call('list', { org: 'o', page: '2' })).result).toEqual([null, 2, 20]);
    expect((await call('change', { org: 'o', id: 1, title: 't' })).result).toEqual([1, { title: 't' }]);
    expect((await call('addAll', { org: 'o', items: ['a'] })).result).toEqual(['a']);
    expect((await call('raw', { org: 'o', text: 'ab' })).result).toEqual({ text: 'ab' });
    await expect(call('raw', { org: 'o', text: 'a' })).rejects.toThrow('text is not valid');
    expect((await call('list', { org: '', page: 1 })).error.message).toContain('org must not be empty');
  });

  it.each<[string, any[], any[]]>([
    ['"title" is in both the query and the body', [Post()], [Query('title'), Body()]],
    ['"title" is in both the path and the body', [Post(':title')], [Param('title'), Body()]],
    ['which is not in the path /x', [Get()], [Param('id'), Query()]],
    ['the body, yields no schema', [Post()], [Body(), Req()]],
    ['Write @Res({ passthrough: true })', [Get()], [Res(), Query()]],
    ['takes an upload', [Post()], [UploadedFile(), Body()]],
    ['has @Sse()', [Sse()], [Req(), Query()]],
    ['has @Redirect()', [Get(), Redirect('/')], [Req(), Query()]],
    ['has @Arg(), which a request does not fill', [Post()], [Arg('title'), Body()]],
    ['Nothing fills parameter 1', [Post()], [() => undefined, Body()]],
  ])('stop the boot: %s', async (words, onMethod, onParameters) => {
    @Controller('x')
    class Broken {
      @Tool() act(_first: string, _second: Change) {}
    }
    onParameters.forEach((decorate, index) => decorate(Broken.prototype, 'act', index));
    for (const decorate of onMethod)
      decorate(Broken.prototype, 'act', Object.getOwnPropertyDescriptor(Broken.prototype, 'act'));
    await expect(boot({ controllers: [Broken] })).rejects.toThrow(words);
  });

  class Flags {
    @IsOptional() @IsBoolean() bare?: boolean;
    @IsOptional() @Type(() => Boolean) @IsBoolean() typed?: boolean;
    @IsOptional() @Transform(({ value }) => value === 'true') @IsBoolean() compared?: boolean;
    @IsOptional() @Transform(({ value }) => value === '1') @IsBoolean() digit?: boolean;
    @IsOptional() @Transform(({ value }) => value === 'yes') @IsBoolean() word?: boolean;
    @IsOptional() @Type(() => Boolean) @IsBoolean({ each: true }) list?: boolean[];
  }
  @Controller()
  class Flagged {
    @Tool() @Get() byQuery(@Query() flags: Flags, @Query('own') own: boolean) {
      return { ...(flags as object), own };
    }
    @Tool() @Post() byBody(@Body() flags: Flags, @Query('own') own: boolean) {
      return { ...(flags as object), own };
    }
    @Tool() byCall(flags: Flags) {
      return { ...(flags as object) };
    }
  }

  it.each([true, false])('never arrive flipped, with implicit conversion %p', async (enableImplicitConversion) => {
    const { call } = await boot({
      controllers: [Flagged],
      providers: [piping({ transform: true, transformOptions: { enableImplicitConversion } })],
    });
    for (const value of [true, false]) {
      const flags = {
        ...(enableImplicitConversion && { bare: value }),
        typed: value,
        compared: value,
        digit: value,
        word: value,
        list: [value, !value],
      };
      for (const tool of ['byQuery', 'byBody'])
        expect((await call(tool, { ...flags, own: value })).result).toEqual({ ...flags, own: value });
      expect((await call('byCall', flags)).result).toEqual(flags);
    }
  });

  it("reach the route's own pipes and its raw request as a client would send them", async () => {
    const coercing = {
      schema: z.object({ all: z.coerce.boolean() }),
      transform: (value) => coercing.schema.parse(value),
    };
    @Controller()
    class Routes {
      @Tool() @Get('a') zod(@Query(coercing) query: object) {
        return query;
      }
      @Tool() @Get('b') split(@Query('ids', { transform: (text) => text.split(',') }) ids: string[]) {
        return ids;
      }
      @Tool({ parameters: fields({ name: 'string' }) }) @Post('users\\:batch') raw(@Req() request) {
        return [request.url, request.body, request.res.status(200).statusCode];
      }
    }
    const { call } = await boot({ controllers: [Routes] });
    const calls = [
      await call('zod', { all: false }),
      await call('split', { ids: 'a,b' }),
      await call('raw', { name: 'a' }),
    ];
    expect(calls.map(({ result }) => result)).toEqual([
      { all: false },
      ['a', 'b'],
      ['/users:batch', { name: 'a' }, 200],
    ]);
  });

  it('are written as the text that a query DTO parses', async () => {
    class Sort {
      @IsString() by!: string;
    }
    const parsed = (type) => Transform(({ value }) => (value ? plainToInstance(type, JSON.parse(value)) : undefined));
    class Search {
      @IsOptional() @parsed(Sort) @ValidateNested({ each: true }) @Type(() => Sort) sort?: Sort[] | null;
      @IsOptional() @parsed(Sort) @ValidateNested() @Type(() => Sort) filter?: Sort | null;
      @IsOptional()
      @Transform(({ value }) => (typeof value === 'string' ? value.split(',').map(Number) : value))
      @IsInt({ each: true })
      ids?: number[];
      @IsOptional()
      @Transform(({ value }) =>
        String(value)
          .split(',')
          .map((one) => ({ by: one.split(':')[0] })),
      )
      order?: Sort[];
    }
    @Controller()
    class Routes {
      @Tool() @Get() search(@Query() search: Search) {
        return search;
      }
      @Tool() @Delete() @HttpCode(204) remove() {
        return 'never sent';
      }
    }
    const { call } = await boot({ controllers: [Routes], providers: [piping({ transform: true })] });
    const args = { sort: [{ by: 'a' }], filter: { by: 'b' }, ids: [1, 2] };
    expect((await call('search', { ...args, order: 'c:asc' })).result).toEqual({ ...args, order: [{ by: 'c' }] });
    expect([(await call('search', { ids: [], sort: null })).result, (await call('remove')).result]).toEqual([
      { ids: [] },
      null,
    ]);
  });

  it("keep a path's pattern", async () => {
    @Controller()
    class Routes {
      @Tool() @Get(':id(^\\d{2}$)') one(@Param('id') id: string) {
        return id;
      }
    }
    const { call } = await boot({ controllers: [Routes], platform: 'fastify' });
    expect([(await call('one', { id: '12' })).result, (await call('one', { id: 'ab' })).error.code]).toEqual([
      '12',
      'invalid_arguments',
    ]);
  });

  it('stop the boot if an approved call would lose one', async () => {
    @Controller()
    class Routes {
      @Tool({ approval: true }) @Post() purge(@Headers('x-tenant') _tenant: string) {}
    }
    await expect(boot({ controllers: [Routes], store: memoryStore() })).rejects.toThrow(
      'which an approved call no longer has',
    );
  });

  it('are checked by their rules even where no pipe does it', async () => {
    class Order {
      @IsInt() @Max(5) count!: number;
    }
    @Controller()
    class Orders {
      @Tool() @Post() order(@Body() _order: Order) {}
    }
    expect((await (await boot({ controllers: [Orders] })).call('order', { count: 6 })).error.code).toBe(
      'invalid_arguments',
    );
  });
});

describe('pipes', () => {
  class Price {
    @Transform(({ value }) => value * 100) @IsInt() cents!: number;
    @IsOptional() @IsString() note?: string;
  }
  const shouting = {
    transform: (value) =>
      typeof value === 'string' ? value.toUpperCase() : { ...value, ...(value.note && { note: `${value.note}!` }) },
  };

  it.each([{ transform: true }, { whitelist: true }, {}])(
    'run on every tool, and transform a DTO once under %j',
    async (options) => {
      @Injectable()
      class Prices {
        @Tool() set(price: Price) {
          return [price instanceof Price, { ...(price as object) }];
        }
        @Tool() @UsePipes({ transform: (value) => `${value}?` }) say(@Arg('word') word: string) {
          return word;
        }
      }
      const { call } = await boot({
        providers: [Prices, { provide: APP_PIPE, useValue: shouting }, piping(options)],
        tools: [read('echo')],
      });
      expect((await call('set', { cents: 1.5, note: 'a' })).result).toEqual([true, { cents: 150, note: 'a!' }]);
      expect([(await call('say', { word: 'a' })).result, (await call('echo', { note: 'a' })).result]).toEqual([
        'A?',
        { note: 'a!' },
      ]);
    },
  );

  it('keep what a guard wrote into the body', async () => {
    @Injectable()
    class Prices {
      @Tool() @UseGuards({ canActivate: (context) => !!(requestOf(context).body.note = 'mine') }) set(price: Price) {
        return [price.cents, price.note];
      }
    }
    const { call } = await boot({ providers: [Prices, piping({ transform: true })] });
    expect((await call('set', { cents: 1, note: 'other' })).result).toEqual([100, 'mine']);
  });

  it('give each attempt what the first one got', async () => {
    const seen: number[] = [];
    @Controller()
    class Prices {
      @Tool({ effect: 'idempotent-write' }) @Resilient({ retry: { delayMs: 0 } }) @Post() set(
        @Body() price: Price,
        @Headers('idempotency-key') key: string,
      ) {
        if (seen.push(price.cents++) < 3) throw new Error('reset');
        return key;
      }
    }
    const { call } = await boot({ controllers: [Prices], providers: [piping({ transform: true })] });
    expect([(await call('set', { cents: 2 })).result, seen]).toEqual([expect.stringMatching(/:c1/), [200, 200, 200]]);
  });

  it("show approval their defaults, and refuse a route's call before anyone is asked", async () => {
    class Gift {
      @IsEmail() to!: string;
      @IsInt() yuan: number = 1_000;
    }
    @Controller()
    class Gifts {
      @Tool({ approval: { when: ({ yuan }) => yuan > 100 } }) @Post() give(@Body() _gift: Gift) {}
    }
    const { call } = await boot({
      controllers: [Gifts],
      providers: [piping({ transform: true })],
      store: memoryStore(),
    });
    expect((await call('give', { to: 'a@example.com' }, { user })).status).toBe('awaiting_approval');
    expect((await call('give', { to: 'a' }, { user })).error).toEqual({
      code: 'invalid_arguments',
      message: 'Invalid arguments: to must be an email',
    });
  });
});

describe.each(PLATFORMS)("a call's request, on %s", (platform) => {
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
  @Controller('orgs/:org/chat/:id')
  class Chat {
    constructor(private readonly orchestrator: OrchestratorService) {}
    @Post() @UseGuards(HeaderGuard, SetsTenant) async chat(@Req() request) {
      return (await this.orchestrator.runPlan({ steps: request.body.steps }, { request })).calls.map(
        ({ result }) => result,
      );
    }
  }
  const viewOf = ({ method, url, params, query, body, user: who, headers }) => ({
    method,
    url,
    params,
    query,
    body,
    who,
    header: headers['x-user'],
  });
  @Controller({ path: 'notes', version: '2' })
  class Notes {
    constructor(
      @Inject(REQUEST) private readonly request,
      private readonly tenant: Tenant,
    ) {}
    @Tool({ effect: 'read' }) @Delete(':id') remove(@Param('id') _id: string, @Query('n') _n: number) {
      return { ...viewOf(this.request), tenant: this.tenant.name };
    }
  }
  @Injectable()
  class Service {
    @Tool({ effect: 'read' }) look(@Req() request, @Arg('id') _id: number) {
      return viewOf(request);
    }
  }

  it("has the call's own address and arguments, and none of the chat's request-scoped providers", async () => {
    const types: unknown[] = [];
    const { app } = await boot({
      platform,
      controllers: [Chat, Notes],
      providers: [
        Tenant,
        Service,
        {
          provide: APP_GUARD,
          useValue: { canActivate: (context) => types.push([context.getType(), getToolCall(context)?.tool]) },
        },
      ],
      configure: (one) => one.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI }),
    });
    const steps = [
      { tool: 'remove', args: { id: 'a/b', n: 1 } },
      { tool: 'remove', args: { id: 'c' } },
      { tool: 'look', args: { id: 2 } },
    ];
    const caller = { who: user, header: 'u1' };
    expect(await jsonOf(post(`${await app.getUrl()}/api/orgs/acme/chat/9?id=1&secret=1`, { steps, id: 1 }))).toEqual([
      {
        ...caller,
        method: 'DELETE',
        url: '/api/v2/notes/a%2Fb?n=1',
        params: { id: 'a/b' },
        query: { n: '1' },
      },
      {
        ...caller,
        method: 'DELETE',
        url: '/api/v2/notes/c',
        params: { id: 'c' },
        query: {},
      },
      {
        ...caller,
        method: 'POST',
        url: expect.stringMatching(/^\/tools\/look\?/),
        params: { org: 'acme', id: '2' },
        query: { id: '2' },
        body: { id: 2 },
      },
    ]);
    expect(types).toEqual(
      expect.arrayContaining([
        ['http', undefined],
        ['http', 'remove'],
        ['tool', 'look'],
      ]),
    );
  });
});

it('gives an interceptor an address in a run without a request', async () => {
  const intercept = (context, next) => next.handle().pipe(map(() => requestOf(context).url.split('?')[0]));
  const { call } = await boot({
    providers: [{ provide: APP_INTERCEPTOR, useValue: { intercept } }],
    tools: [read('look')],
  });
  expect((await call('look')).result).toBe('/tools/look');
});

it("shows a request-scoped guard of a provider's tool the call's arguments", async () => {
  let made = 0;
  @Injectable()
  class OwnsFirst {
    constructor(@Inject(REQUEST) private readonly request) {}
    canActivate() {
      return this.request.query.id === '1';
    }
  }
  @Injectable({ scope: Scope.REQUEST })
  class Notes {
    readonly number = ++made;
    @Tool({ effect: 'read' }) @UseGuards(OwnsFirst) look(@Arg('id') _id: number) {}
  }
  const { orchestrator } = await boot({ providers: [Notes] });
  const steps = [1, 2].map((id) => ({ tool: 'look', args: { id } }));
  const run = await orchestrator.runPlan({ steps }, { request: { user, query: { id: '1' } } });
  expect([statusesOf(run), made]).toEqual([['ok', 'failed'], 1]);
});

describe('signInGuards', () => {
  class SignIn {
    canActivate(): boolean {
      throw new UnauthorizedException();
    }
  }
  class SignInAsAdmin extends SignIn {}
  @Controller()
  class Routes {
    @Tool() @Get() @UseGuards(SignIn) member() {}
    @Tool() @Get() @UseGuards(SignInAsAdmin) admin() {}
  }

  it('is named in the log when it is missing, and a guard returns false for a run without a request', async () => {
    @Controller()
    class Quiet {
      @Tool() @Get() @UseGuards({ canActivate: () => false }) look() {}
    }
    const { call, logs } = await boot({ controllers: [Quiet] });
    expect([(await call('look', {}, { user })).status, logs.join()]).toEqual([
      'failed',
      expect.stringContaining('signInGuards'),
    ]);
  });

  it.each([
    ['member', { user }, 'ok'],
    ['member', {}, 'failed'],
    ['member', { user, request: { headers: {} } }, 'failed'],
    ['admin', { user }, 'failed'],
  ])('on %s with %j: %s', async (tool, options, status) => {
    expect((await (await boot({ controllers: [Routes], signInGuards: [SignIn] })).call(tool, {}, options)).status).toBe(
      status,
    );
  });
});

describe('errors', () => {
  class Missing extends Error {}
  const answering = (status) => (_error, host) =>
    host.switchToHttp().getResponse().status(status).json({ message: 'Gone.' });
  function filterOf(types, handle) {
    @Catch(...types)
    class Filter {
      catch = handle;
    }
    return Filter;
  }

  it.each([
    ['a 404', [Missing], answering(404), ['failed', 'business_error', 1]],
    ['a 403', [Missing], answering(403), ['failed', 'forbidden', 1]],
    ['a 500', [Missing], answering(500), ['unknown', 'internal', 3]],
    ['a 404 to everything', [], answering(404), ['unknown', 'internal', 3]],
    ['a 404 to every Error', [Error], answering(404), ['unknown', 'internal', 3]],
  ])('that a filter answers with %s', async (_name, types, handle, expected) => {
    const seen: unknown[] = [];
    const intercept = (_context, next) =>
      next.handle().pipe(catchError((error) => throwError(() => seen.push(error) && error)));
    @Controller()
    class Routes {
      @Tool({ effect: 'idempotent-write' })
      @Resilient({ retry: { delayMs: 0 } })
      @Post()
      @UseFilters(filterOf(types, handle))
      @UseInterceptors({ intercept })
      act() {
        throw new Missing('SELECT secret');
      }
    }
    const { status, error, attempts } = await (await boot({ controllers: [Routes] })).call('act');
    expect([status, error.code, attempts, error.message.includes('secret'), seen]).toEqual([
      ...expected,
      false,
      Array(attempts).fill(expect.any(Missing)),
    ]);
  });

  it("are business errors for a provider's tool too, by a global filter or by any layer's mapError", async () => {
    const failing = (error) => () => Promise.reject(error);
    const mapping = (type) => (error) => error instanceof type && new ToolError(type.name);
    const { call } = await boot({
      providers: [{ provide: APP_FILTER, useClass: filterOf([Missing], answering(404)) }],
      resilience: { mapError: mapping(RangeError) },
      tools: [Missing, RangeError, TypeError].map((type) =>
        write(type.name, failing(new type()), { resilience: { mapError: mapping(TypeError) } }),
      ),
    });
    const calls = await Promise.all(['Missing', 'RangeError', 'TypeError'].map((tool) => call(tool)));
    expect(calls.map(({ status, error }) => [status, error.message])).toEqual(
      ['Gone.', 'RangeError', 'TypeError'].map((words) => ['failed', words]),
    );
  });

  it.each([
    [
      new UnprocessableEntityException({ errors: { email: 'taken' } }),
      'Unprocessable Entity {"errors":{"email":"taken"}}',
    ],
    [new NotFoundException('No order.'), 'No order.'],
    [new HttpException({ message: '余额不足', code: 'E42', statusCode: 409 }, 409), '余额不足 {"code":"E42"}'],
    [new HttpException({ secret: 1 }, 500), 'The tool failed unexpectedly.'],
  ])('show the body of a 4xx: %s', async (error, message) => {
    expect((await (await boot({ tools: [write('act', () => Promise.reject(error))] })).call('act')).error.message).toBe(
      message,
    );
  });

  it('count a status that the method sets', async () => {
    @Controller()
    class Routes {
      @Tool() @Post() act(@Res({ passthrough: true }) response) {
        response.status(409).cookie('a', 'b');
        return { message: 'Sold out.' };
      }
    }
    expect(await (await boot({ controllers: [Routes] })).call('act')).toMatchObject({
      status: 'failed',
      error: { message: 'Sold out.' },
    });
  });

  it('make a write unknown if its commit fails, so that nothing is built on it', async () => {
    const charge = jest.fn();
    const intercept = (_context, next) => next.handle().pipe(map(() => JSON.parse('COMMIT')));
    const { orchestrator } = await boot({
      providers: [{ provide: APP_INTERCEPTOR, useValue: { intercept } }],
      tools: [write('reserve'), write('charge', charge)],
    });
    const run = await orchestrator.runPlan({ steps: [{ tool: 'reserve' }, { tool: 'charge' }] });
    expect([statusesOf(run), charge.mock.calls]).toEqual([['unknown', 'skipped'], []]);
  });
});

it.each([
  [{ id: 1, role: 'admin' }, ['look', 'drop'], 'ok'],
  [{ id: 2, role: 'clerk' }, ['look'], 'failed'],
  [undefined, ['look'], 'failed'],
])('offers a tool only where it is available: %j', async (who, offered, status) => {
  const tools = [
    read('look'),
    write('drop', undefined, { available: ({ role }) => role === 'admin' }),
    write('late', undefined, { available: async () => false }),
  ];
  const { model, calls } = await (await boot({ tools, plans: false })).play([callsTool('drop')], { user: who });
  expect([model.requests[0].tools.map((tool) => tool.function.name), calls[0].status]).toEqual([offered, status]);
});

it('keeps an approval open while a guard would refuse its call, and runs it once when that passes', async () => {
  const shipped = jest.fn();
  let acceptsKnownUser = false;
  const canActivate = (context) =>
    !!requestOf(context).headers.authorization || (acceptsKnownUser && !!requestOf(context).user);
  @Injectable()
  class Parcels {
    @Tool({ approval: true }) @UseGuards({ canActivate }) ship() {
      shipped();
    }
  }
  const { orchestrator } = await boot({ providers: [Parcels], store: memoryStore(), loadUser: (id) => ({ id }) });
  const park = () =>
    orchestrator.runPlan({ steps: [{ tool: 'ship' }] }, { request: { user, headers: { authorization: 'token' } } });
  const decide = ({ id, approvals }, approve) =>
    orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve }] });
  const [one, other] = [await park(), await park()];
  for (const run of [one, other])
    await expect(decide(run, true)).rejects.toMatchObject({
      code: 'not_allowed',
      message: expect.stringContaining('signInGuards'),
    });

  const denied = await decide(other, false);
  acceptsKnownUser = true;
  expect([statusesOf(denied), statusesOf(await decide(one, true)), shipped.mock.calls.length]).toEqual([
    ['denied'],
    ['ok'],
    1,
  ]);
});

describe('a request-scoped factory', () => {
  class Sales {
    @Tool({ effect: 'read' }) total() {
      return 7;
    }
  }
  const scoped = (provide, useFactory) => ({ provide, scope: Scope.REQUEST, useFactory });

  it("stops the boot under a token that hides its tools, and keeps them with the error's fix", async () => {
    await expect(boot({ providers: [scoped('SALES', () => new Sales())] })).rejects.toThrow('useExisting: Sales');
    const { call } = await boot({
      providers: [scoped(Sales, () => new Sales()), { provide: 'SALES', useExisting: Sales }],
    });
    expect((await call('total')).result).toBe(7);
  });

  it('is reported once when it runs, if its code does not name the class', async () => {
    const make = () => new Sales();
    const { app, logs } = await boot({ providers: [scoped('SALES', () => make()), scoped('OTHER', () => 1)] });
    const made = [await app.resolve('OTHER'), await app.resolve('SALES'), await app.resolve('SALES')];
    expect([made, logs]).toEqual([[1, make(), make()], [expect.stringContaining('Sales has tools')]]);
  });
});

it.each([
  [new HttpException('Budget spent.', 429), 429],
  [new ToolError('No.'), 403],
  [Object.assign(new Error('Our own key was refused.'), { status: 401 }), 403],
])("answers a hook's %s with %i", async (error, status) => {
  const hooks = [{ beforeModel: () => Promise.reject(error) }];
  const { url } = await boot({ platform: 'express', model: scriptedModel(['Hi.']), hooks, http: { public: true } });
  expect((await post(`${url}/runs`, { input: 'Hi' })).status).toBe(status);
});
