import { Readable } from 'node:stream';
import { jest } from '@jest/globals';
import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  Get,
  Param,
  Post,
  Query,
  SerializeOptions,
  StreamableFile,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { ApiOkResponse, ApiOperation, ApiParam, ApiProperty, ApiPropertyOptional, ApiQuery } from '@nestjs/swagger';
import { Exclude, Expose, instanceToPlain, Transform, Type } from 'class-transformer';
import {
  Allow,
  IsArray,
  IsBoolean,
  IsDate,
  IsEnum,
  IsInt,
  IsNumber,
  IsObject,
  IsOptional,
  IsPhoneNumber,
  IsString,
  ValidateIf,
  ValidateNested,
} from 'class-validator';
import { Tool } from 'nestjs-tool-orchestrator';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import ts from 'typescript';
import { z } from 'zod';
import { portableSchema } from '../../libs/orchestrator/src/providers/portable-schema.js';
import { boot, read, statusesOf, write } from '../support/boot.js';

/** A tool with this schema, and what its method got. */
async function toolWith(parameters, providers: any[] = []) {
  const got: any[] = [];
  const { play, registry } = await boot({
    providers,
    tools: [write('act', (args) => void got.push(args), { parameters })],
  });
  const send = async (args) => (await play([callsTool('act', args)])).calls[0].error?.message ?? got.at(-1);
  return { send, schema: registry.list()[0].parameters };
}

class Place {
  @IsString() city!: string;
}

describe('a DTO that ValidationPipe accepts', () => {
  it('needs no edit', async () => {
    class Trip {
      @Type(() => Place) @Allow() from?: Place;
      @ValidateNested() to!: Place;
      @IsDate() at!: Date;
      @Allow() page?: number;
      @ApiPropertyOptional() note?: string;
    }
    const { send, schema } = await toolWith(Trip);
    expect(schema.required).toEqual(['to', 'at']);
    const args = { from: {}, to: { city: '北京' }, at: '2027-03-04T00:00:00Z', note: 'n' };
    expect(await send(args)).toEqual({ ...args, at: new Date(args.at) });
    expect(await send({ ...args, at: 'soon' })).toContain('at must be a Date');
  });

  it('gets null only in a field that allows it', async () => {
    class Change {
      @IsOptional() @IsString() typed?: string | null;
      @IsOptional() @ApiPropertyOptional({ nullable: true }) @IsString() documented?: string;
      @ValidateIf((_change, value) => value !== null) @IsString() checked!: string;
      @IsOptional() @IsString() plain?: string;
      @IsOptional() @IsObject() record?: Record<string, string>;
    }
    const { send, schema } = await toolWith(Change);
    const cleared = { typed: null, documented: null, checked: null };
    expect([await send({ ...cleared, plain: null, record: null }), schema.required]).toEqual([cleared, ['checked']]);
  });

  it('parses text from the form that its schema shows', async () => {
    class Search {
      @IsOptional() @Transform(({ value }) => value.split(',').map(Number)) @IsInt({ each: true }) ids?: number[];
      @IsOptional() @Transform(({ value }) => value.split(';')) @IsString({ each: true }) tags?: string[];
      @IsOptional() @Transform(({ value }) => JSON.parse(value)) @IsArray() sort?: object[];
      @IsOptional() @Transform(({ value }) => JSON.parse(value)) @Type(() => Place) @ValidateNested() near?: Place;
      @IsOptional() @Transform(({ value }) => Number(value.replace(',', ''))) @IsNumber() price?: number;
    }
    const { send } = await toolWith(Search);
    const args = { ids: [1, 2], tags: ['a,b', 'c'], sort: [{ by: 'id' }], near: { city: 'x' }, price: 1.5 };
    expect(await send(args)).toEqual(args);
    expect(await send({ tags: ['a;b'] })).toContain('tags needs at least one item, and none may hold ";"');
  });

  it("takes an enum's names or a number of seconds, if its transform reads those", async () => {
    enum Status {
      Draft,
      Live,
    }
    class Search {
      @Transform(({ value }) => Status[value]) @IsEnum(Status) status!: Status;
      @IsOptional() @Transform(({ value }) => new Date(value * 1_000)) @IsDate() since?: Date;
    }
    const { send, schema } = await toolWith(Search);
    expect([schema.properties!.status.enum, await send({ status: 'Live', since: 2 })]).toEqual([
      ['Draft', 'Live'],
      { status: 1, since: new Date(2_000) },
    ]);
  });

  it('is refused a true that its transform would make false', async () => {
    class Purge {
      @Transform(({ value }) => value === 'certainly') @IsBoolean() dryRun!: boolean;
    }
    expect(await (await toolWith(Purge)).send({ dryRun: true })).toContain('dryRun cannot be true');
  });

  it("shows a route's model no field that the pipe would remove", async () => {
    class Signup {
      @IsString() name!: string;
      @ApiProperty() role!: string;
    }
    @Controller()
    class Users {
      @Tool() @Post() signUp(@Body() _signup: Signup) {}
    }
    const { registry } = await boot({
      controllers: [Users],
      providers: [{ provide: APP_PIPE, useValue: new ValidationPipe({ whitelist: true }) }],
    });
    expect(Object.keys(registry.list()[0].parameters.properties!)).toEqual(['name']);
  });
});

describe('the schema that the model sees', () => {
  it("has a DTO's subtypes, its rules and what Swagger says", async () => {
    class Card {
      @IsString() last4!: string;
    }
    class Cash {
      @IsInt() notes!: number;
    }
    class Payment {
      static _OPENAPI_METADATA_FACTORY = () => ({ phone: { description: 'Of the payer' } });
      @IsPhoneNumber('CN') phone!: string;
      @IsNumber({ maxDecimalPlaces: 2 }) yuan!: number;
      @ApiProperty({ enum: ['web', 'app'], example: 'web' }) @IsString() channel!: string;
      @ValidateNested()
      @Type(() => Object, {
        discriminator: {
          property: 'kind',
          subTypes: [
            { name: 'card', value: Card },
            { name: 'cash', value: Cash },
          ],
        },
      })
      by!: Card | Cash;
    }
    const { schema, send } = await toolWith(Payment);
    expect(portableSchema(schema).properties).toMatchObject({
      phone: { description: expect.stringMatching(/^Of the payer; must be a valid phone number \(CN\)/) },
      yuan: { description: '(multipleOf 0.01)' },
      channel: { enum: ['web', 'app'], description: '(examples ["web"])' },
      by: { anyOf: [{ required: ['kind', 'last4'] }, { required: ['kind', 'notes'] }] },
    });
    expect(
      (await send({ phone: '13800138000', yuan: 1, channel: 'web', by: { kind: 'cash', notes: '2' } })).by,
    ).toStrictEqual(Object.assign(new Cash(), { notes: 2 }));
  });

  it("has a route's Swagger", async () => {
    class Order {
      @ApiProperty() id!: number;
      @ApiPropertyOptional({ type: () => [Place] }) stops?: Place[];
    }
    @Controller()
    class Orders {
      @Tool()
      @Get(':shop')
      @ApiOperation({ summary: 'List orders' })
      @ApiOkResponse({ type: [Order] })
      @ApiParam({ name: 'shop', description: 'Its code' })
      @ApiQuery({ name: 'status', enum: ['paid', 'late'] })
      @ApiQuery({ name: 'page', type: Number, required: false })
      list(@Param('shop') _shop: string, @Query('status') _status: string) {}
    }
    expect((await boot({ controllers: [Orders] })).registry.list()[0]).toMatchObject({
      description: 'List orders',
      parameters: {
        properties: { shop: { description: 'Its code' }, status: { enum: ['paid', 'late'] }, page: { type: 'number' } },
        required: ['shop', 'status'],
      },
      returns: {
        items: { properties: { id: { type: 'number' }, stops: { items: { required: ['city'] } } }, required: ['id'] },
      },
    });
  });

  it("has zod's dates, bigints and records, and their values pass", async () => {
    const { schema, send } = await toolWith(
      z.object({
        days: z.array(z.date().nullable()),
        id: z.bigint().optional(),
        lines: z.record(z.string(), z.object({ unit: z.enum(['kg']), by: z.date() })).optional(),
      }),
    );
    expect(portableSchema(schema).properties).toMatchObject({
      days: { items: { type: 'string', description: expect.stringContaining('may be null') } },
      id: { type: 'string' },
      lines: { description: expect.stringContaining('"enum":["kg"]') },
    });
    expect(
      await send(
        '{"days":["2027-03-04",null],"id":12345678901234567890,"lines":{"a":{"unit":"kg","by":"2027-03-04T10:00:00+08:00"}}}',
      ),
    ).toEqual({
      days: [new Date('2027-03-04'), null],
      id: 12345678901234567890n,
      lines: { a: { unit: 'kg', by: new Date('2027-03-04T02:00:00Z') } },
    });
    for (const day of ['2027-02-30', '2027-03-04T10:00:00', '3/4/27'])
      expect(await send({ days: [day] })).toContain(`days[0] must be a date`);
    await expect(toolWith(z.object({ tags: z.set(z.string()) }))).rejects.toThrow('tags is a z.set()');
  });
});

it('makes a zod schema that does not fit its method a type error', () => {
  const source = `import { Ctx, Tool, type ToolContext, type ToolRegistry } from 'nestjs-tool-orchestrator';
    import { z } from 'zod';
    const parameters = z.object({ id: z.number() });
    export class Tools {
      @Tool({ parameters }) fits(args: { id: number }) {}
      @Tool({ parameters }) second(@Ctx() call: ToolContext, args: { id: number }) {}
      @Tool({ parameters }) none(@Ctx() call: ToolContext) {}
      @Tool({ parameters }) wrong(args: { id: string }) {}
      @Tool({ parameters }) misspelt(args: { ID: number }, @Ctx() call?: ToolContext) {}
    }
    export const add = (registry: ToolRegistry) => registry.register({ name: 'a', parameters, handler: ({ id }) => id.trim() });`;
  const { options } = ts.parseJsonConfigFileContent(
    JSON.parse(ts.sys.readFile('tsconfig.json')!),
    ts.sys,
    process.cwd(),
  );
  const [host, file] = [ts.createCompilerHost(options), `${process.cwd()}/test/fits.ts`];
  host.readFile = (name) => (name === file ? source : ts.sys.readFile(name));
  const program = ts.createProgram([file], { ...options, noUnusedParameters: false }, host);
  const lines = program
    .getSemanticDiagnostics(program.getSourceFile(file))
    .map(({ file: one, start }) => one!.getLineAndCharacterOfPosition(start!).line + 1);
  expect(lines).toEqual([8, 9, 11]);
});

it.each([
  [{ effect: 'reed' }, 'but is "reed"'],
  [{ effect: 'sk-abc' }, 'but is text that is not shown'],
])('shows a wrong value, unless it may be a key: %j', (options, words) =>
  expect(boot({ tools: [read('a', undefined, options)] })).rejects.toThrow(words),
);

describe('a result', () => {
  class Login {
    name = 'a';
    password = 'secret';
    @Type(() => Date) at = new Date(0);
    toJSON() {
      return { name: this.name };
    }
  }
  class Token {
    id = 1;
    @Exclude() value = 'secret';
  }
  class Both extends Token {
    @Transform(() => '138****', { toPlainOnly: true }) phone = 'secret';
    toJSON() {
      return { ...(this as object) };
    }
  }
  class Box {
    @Exclude() hidden = 'secret';
    constructor(readonly held: unknown) {}
  }
  const containers = (item) => [
    item,
    [item],
    { a: { item } },
    new Map([['k', item]]),
    new Set([item]),
    new Map([['k', [{ item }]]]),
    { toJSON: () => new Box(item) },
    new Map([['k', [new Map([['k', item]])]]]),
  ];

  it.each([
    [new Login(), '{"name":"a"}'],
    [new Token(), '{"id":1}'],
    [new Both(), '{"id":1,"phone":"138****"}'],
  ])('hides what its class hides, in any container: %#', async (item, shown) => {
    const values = containers(item).flatMap((held) => [held, new Box(held), new Box(new Box(held))]);
    const { call } = await boot({ tools: [read('get', ({ index }) => values[index])] });
    for (const index of values.keys()) {
      const text = JSON.stringify((await call('get', { index })).result);
      expect([text.includes('secret'), text.includes(shown)]).toEqual([false, true]);
    }
  });

  it('hides them under ClassSerializerInterceptor too, which keeps its groups and its type', async () => {
    class Member {
      @Expose({ groups: ['admin'] }) email = 'e';
      toJSON() {
        return instanceToPlain(this);
      }
    }
    class Row {
      get id() {
        return 1;
      }
      get password() {
        return 'secret';
      }
      toJSON() {
        return { id: this.id, password: this.password };
      }
    }
    class PublicRow {
      @Expose() id!: number;
    }
    @UseInterceptors(ClassSerializerInterceptor)
    class Shelf {
      @Tool() @SerializeOptions({ groups: ['admin'] }) box() {
        return new Box([new Map([['k', [new Token()]]]), new Login(), new Member()]);
      }
      @Tool() @SerializeOptions({ type: PublicRow, excludeExtraneousValues: true }) row() {
        return new Row();
      }
    }
    const { call } = await boot({ providers: [Shelf] });
    expect([(await call('box')).result, (await call('row')).result]).toEqual([
      { held: [{ k: [{ id: 1 }] }, { name: 'a' }, { email: 'e' }] },
      { id: 1 },
    ]);
  });

  it("of a route is exactly HTTP's, so only a serializer hides what its class excludes", async () => {
    @Controller()
    class Routes {
      @Tool() @Get('bare') bare() {
        return new Token();
      }
      @Tool() @Get('serialized') @UseInterceptors(ClassSerializerInterceptor) serialized() {
        return new Token();
      }
    }
    const { call } = await boot({ controllers: [Routes] });
    expect([(await call('bare')).result, (await call('serialized')).result]).toEqual([
      { id: 1, value: 'secret' },
      { id: 1 },
    ]);
  });

  it.each([
    async function* generator() {},
    function* steps() {},
    () => new Response('{}'),
    () => new Error('secret'),
    () => new StreamableFile(Buffer.from('a')),
    () => ({ file: Readable.from([]) }),
    () => [Promise.reject(new Error('secret'))],
    () => new Box(Promise.resolve(1)),
  ])('that is no data is invalid, and its write is not sent again: %p', async (make) => {
    const handler = jest.fn<any>(make);
    const { play, call } = await boot({ tools: [write('act', handler), read('get', make)] });
    expect(await call('get')).toMatchObject({ status: 'failed', attempts: 1, error: { code: 'invalid_result' } });
    const run = await play([callsTool('act'), callsTool('act')]);
    expect([statusesOf(run), run.calls[0].error!.code, handler.mock.calls.length]).toEqual([
      ['unknown', 'failed'],
      'invalid_result',
      1,
    ]);
  });
});
