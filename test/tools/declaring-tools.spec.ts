import { Body, Controller, Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Exclude, Transform, Type } from 'class-transformer';
import { IsBoolean, IsDate, IsEnum, IsInt, IsOptional, IsString, Min, ValidateNested } from 'class-validator';
import {
  Arg,
  Ctx,
  DependsOn,
  Describe,
  OrchestratorModule,
  OrchestratorService,
  Resilient,
  Tool,
} from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { of } from 'rxjs';
import { z } from 'zod';
import { boot, fields, read } from '../support/boot.js';

enum Level {
  Low,
  High,
}
class Address {
  @IsString() city!: string;
}
class ShipDto {
  @Describe('How many boxes') @IsInt() @Min(1) boxes!: number;
  @IsEnum(Level) level!: Level;
  @IsBoolean() insured: boolean = false;
  @IsOptional() @Transform(({ value }) => value.trim()) @IsString() note?: string;
  @ValidateNested() @Type(() => Address) to!: Address;
  @IsOptional() @IsDate() @Type(() => Date) by?: Date;
}

@Injectable()
class Shipping {
  received: any;

  @Tool({ effect: 'read', returns: [Address] })
  shipBoxes(args: ShipDto) {
    this.received = args;
  }

  @Tool({ name: 'add', effect: 'read' })
  sum(
    @Arg('a', { description: 'First' }) a: number,
    @Ctx() call,
    @Arg('b', { optional: true }) b: number = 10,
    other = 'default',
  ) {
    return { sum: a + b, attempt: call.attempt, gotNothingUnasked: other === 'default' };
  }

  @Tool({ effect: 'read', parameters: z.object({ query: z.string().describe('Words'), page: z.number().default(1) }) })
  search(args) {
    return args;
  }

  @Tool({ effect: 'read', parameters: fields({ n: { type: 'integer', default: 'broken' } }, { required: [] }) })
  plain(args) {
    return args;
  }
}

const SHIPMENT = { boxes: 2, level: 1, to: { city: '上海' } };

describe('schemas', () => {
  it('describes a DTO, with the name and description from the method', async () => {
    const { registry } = await boot({ providers: [Shipping] });
    expect(registry.toOpenAI()[0].function).toEqual({
      name: 'shipBoxes',
      description: 'Ship boxes\nReturns {city:string}[]',
      parameters: {
        type: 'object',
        properties: {
          boxes: { type: 'integer', minimum: 1, description: 'How many boxes' },
          level: { type: 'number', enum: [0, 1] },
          insured: { type: 'boolean', default: false },
          note: { type: 'string' },
          to: fields({ city: 'string' }),
          by: { type: 'string', format: 'date-time' },
        },
        required: ['boxes', 'level', 'to'],
        additionalProperties: false,
      },
    });
  });

  it("gives the method an instance, with the DTO's defaults and transforms", async () => {
    const { app, call } = await boot({ providers: [Shipping] });
    await call('shipBoxes', { ...SHIPMENT, note: ' hi ', by: '2027-01-02T00:00:00Z' });
    const { received } = app.get(Shipping);
    expect(received).toBeInstanceOf(ShipDto);
    expect(received).toEqual({ ...SHIPMENT, insured: false, note: 'hi', by: new Date('2027-01-02') });
  });

  it.each([
    [{ boxes: 0 }, 'boxes must not be less than 1'],
    [{ to: undefined }, 'to is required'],
    [{ to: { city: 'x', zip: 1 } }, 'to.zip is not a known field'],
    [{ level: 'High' }, 'level must be a number'],
    [{ isAdmin: true }, 'isAdmin is not a known field'],
  ])('refuses %j before the method runs', async (change, message) => {
    const { app, play } = await boot({ providers: [Shipping] });
    const { answers } = await play([callsTool('shipBoxes', { ...SHIPMENT, ...change })]);
    expect(answers[0].error).toEqual({ code: 'invalid_arguments', message: expect.stringContaining(message) });
    expect(app.get(Shipping).received).toBeUndefined();
  });

  it('fills @Arg() and @Ctx() parameters, and no other', async () => {
    const { call, registry } = await boot({ providers: [Shipping] });
    expect(registry.list()[1].parameters).toEqual(
      fields({ a: { type: 'number', description: 'First' }, b: 'number' }, { required: ['a'] }),
    );
    expect((await call('add', { a: '1' })).result).toEqual({ sum: 11, attempt: 1, gotNothingUnasked: true });
  });

  it("applies zod's defaults, but not those of a JSON Schema", async () => {
    const { call, registry } = await boot({ providers: [Shipping] });
    expect(registry.list()[2].parameters.properties!.query.description).toBe('Words');
    expect((await call('search', { query: 'q' })).result).toEqual({ query: 'q', page: 1 });
    expect((await call('plain')).result).toEqual({});
  });

  it('keeps two DTOs of one name apart', async () => {
    const dtoWith = (field) => {
      class Dto {}
      IsString()(Dto.prototype, field);
      return Dto;
    };
    const tools = ['a', 'b'].map((name) => read(name, undefined, { parameters: dtoWith(name) }));
    const { registry } = await boot({ tools });
    expect(registry.list().map(({ parameters }) => parameters.required)).toEqual([['a'], ['b']]);
  });
});

describe('results', () => {
  class Account {
    name = 'a';
    @Exclude() password = 'hunter2';
  }

  it.each([
    ['nothing', () => undefined, null],
    ['a promise', () => Promise.resolve(1), 1],
    ["an Observable's last value", () => of(1, 2), 2],
    ['@Exclude() at any depth', () => ({ list: [new Account()] }), { list: [{ name: 'a' }] }],
    [
      'bigint, Map, Set and Date',
      () => [1n, new Map([['k', 1]]), new Set([2]), new Date(0)],
      ['1', { k: 1 }, [2], '1970-01-01T00:00:00.000Z'],
    ],
  ])('turns %s into JSON', async (_name, handler, expected) => {
    const { call } = await boot({ tools: [read('t', handler)] });
    expect(await call('t')).toMatchObject({ status: 'ok', result: expected });
  });

  it('fails a result that holds itself', async () => {
    const loop: any = {};
    loop.self = loop;
    const { call } = await boot({ tools: [read('t', () => loop)] });
    expect(await call('t')).toMatchObject({ status: 'failed', error: { code: 'invalid_result' } });
  });
});

describe('discovery', () => {
  class Base {
    @Tool({ effect: 'read' })
    inherited() {
      return this.constructor.name;
    }
  }
  @Injectable()
  class Child extends Base {}

  it.each([
    ['a subclass', [Child]],
    ['a factory', [{ provide: 'x', useFactory: () => new Child() }]],
    [
      'a value, beside odd ones',
      [
        { provide: 'x', useValue: new Child() },
        { provide: 'y', useValue: Object.create(null) },
        { provide: 'z', useValue: null },
      ],
    ],
    ['a class with an alias', [Child, { provide: 'x', useExisting: Child }]],
  ])('finds the tool of %s', async (_name, providers) => {
    const { call } = await boot({ providers });
    expect((await call('inherited')).result).toBe('Child');
  });

  it('finds tools in controllers and in other modules', async () => {
    @Controller()
    class Routes extends Base {}
    @Module({ controllers: [Routes] })
    class Feature {}
    const { call } = await boot({ imports: [Feature] });
    expect((await call('inherited')).result).toBe('Routes');
  });

  it('takes its options from forRootAsync, and says when the application has not started', async () => {
    const useFactory = () => Promise.resolve({ model: scriptedModel(['Hi.']) });
    const app = await Test.createTestingModule({
      imports: [OrchestratorModule.forRootAsync({ useFactory })],
    }).compile();
    await expect(app.get(OrchestratorService).run('x')).rejects.toThrow('app.init()');
    await app.init();
    expect((await app.get(OrchestratorService).run('x')).text).toBe('Hi.');
    await app.close();
  });
});

describe('the registry', () => {
  it('offers a tool from the turn after it is added, until it is removed', async () => {
    const { registry, play } = await boot({ tools: [read('install', () => registry.register(read('fresh')))] });
    const { model, answers } = await play([callsTool('install'), callsTool('fresh', { a: 1 })]);
    const offered = model.requests.map(({ tools }) => tools.some((tool) => tool.function.name === 'fresh'));
    expect(offered).toEqual([false, true, true]);
    expect(answers[1]).toEqual({ a: 1 });
    expect([registry.unregister('fresh'), registry.unregister('fresh')]).toEqual([true, false]);
    expect((await play([callsTool('fresh')])).answers[0].error.code).toBe('unknown_tool');
  });

  it('changes nothing when a definition is refused', async () => {
    const { registry, call } = await boot({ tools: [read('a', () => 1)] });
    expect(() => registry.register(read('a', () => 2))).toThrow('declared by both');
    expect(() => registry.register(read('b', undefined, { dependsOn: [{ tool: 'c' }] }))).toThrow('"c", which is not');
    expect(registry.list().map(({ name }) => name)).toEqual(['a']);
    expect((await call('a')).result).toBe(1);
  });

  it('hides a tool while its prerequisite is gone', async () => {
    const { registry } = await boot({ tools: [read('a'), read('b', undefined, { dependsOn: [{ tool: 'a' }] })] });
    registry.unregister('a');
    expect(registry.list()).toEqual([]);
    registry.register(read('a'));
    expect(registry.list()).toHaveLength(2);
  });
});

describe('a wiring mistake stops the boot', () => {
  class Bare {
    id = undefined;
  }
  class Duplicate {
    @Tool({ name: 'x' }) a() {}
    @Tool({ name: 'x' }) b() {}
  }
  class Unknown {
    @Tool() @DependsOn('nope') a() {}
  }
  class Cyclic {
    @Tool() @DependsOn('b') a() {}
    @Tool() @DependsOn('a') b() {}
  }
  class NoValidators {
    @Tool() a(_args: Bare) {}
  }
  class NoClass {
    @Tool() a(_args: { id: number }) {}
  }
  class Unfilled {
    @Tool() a(_page = 1, _tenantId: string, @Arg('status') _status) {}
  }
  class Retried {
    @Tool() @Resilient({ retry: { maxAttempts: 2 } }) a() {}
  }
  class FallsBack {
    @Tool() @Resilient({ fallback: [] }) a() {}
  }
  class Approved {
    @Tool({ approval: true } as any) a() {}
  }
  class NoTool {
    @DependsOn('x') a() {}
  }
  class HttpBody {
    @Tool() a(@Body() _body) {}
  }
  class BadBinding {
    @Tool({ effect: 'read' }) a() {}
    @Tool() @DependsOn('a', { usr: 'result.id' }) b(@Arg('user') _user: string) {}
  }
  class LentTwice {
    @Tool({ effect: 'read' }) a(@Arg('id') _id: string) {}
    @Tool() @DependsOn('a', { x: 'result' }) b(@Arg('id') _id: string, @Arg('x') _x: string) {}
  }

  it.each([
    [Duplicate, /Duplicate\.a and Duplicate\.b\. Rename one/],
    [Unknown, /Unknown\.a\) depends on "nope"/],
    [Cyclic, /a -> b -> a/],
    [NoValidators, /NoValidators\.a .* Bare\.id has no class-validator decorator/],
    [NoClass, /NoClass\.a .* yields no schema/],
    [Unfilled, /Nothing fills parameter 2 of the tool Unfilled\.a/],
    [Retried, /Retried\.a .* Add effect/],
    [FallsBack, /FallsBack\.a .* Add effect/],
    [Approved, /Approved\.a.*approval needs a store/],
    [NoTool, /NoTool\.a .* Add @Tool/],
    [HttpBody, /HttpBody\.a has .* no route of a controller/],
    [BadBinding, /binds "usr" .* Its parameters are: user/],
    [LentTwice, /Bind it \(\{ id: 'args\.id' \}\)/],
  ])('%p', async (provider, message) => {
    await expect(boot({ providers: [provider] })).rejects.toMatchObject({
      code: 'invalid_configuration',
      message: expect.stringMatching(message),
    });
  });

  it.each([
    [{ limits: { maxTurn: 3 } }, 'limits.maxTurn is not an option. The options are: maxTurns'],
    [{ limits: { deadlineMs: 2 ** 31 } }, 'limits.deadlineMs must be a number of milliseconds'],
    [{ model: { baseURL: 'http://127.0.0.1/v1' } }, 'model.name must be'],
    [{ model: { name: 'm', baseURL: 'api.deepseek.com' } }, 'model.baseURL must be an http or https URL'],
    [{ resilience: { breaker: { failureRate: 50 } } }, 'failureRate must be a number from 0 to 1'],
    [{ http: {} }, 'Add guards'],
    [{ http: { guards: [Bare] } }, 'must be a guard'],
  ])('%j', async (options, message) => {
    await expect(boot(options)).rejects.toThrow(message);
  });
});
