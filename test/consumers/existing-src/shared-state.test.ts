// Packages that keep something for each request, or across requests, which calls must not share.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { EntitySchema, MikroORM, RequestContext } from '@mikro-orm/core';
import { NodeSqliteDialect, SqliteDriver } from '@mikro-orm/sql';
import { CacheInterceptor, CacheKey, CacheModule } from '@nestjs/cache-manager';
import {
  ConflictException,
  Controller,
  Get,
  Injectable,
  Module,
  Param,
  Post,
  Query,
  Req,
  UseGuards,
} from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { ClsModule, ClsService } from 'nestjs-cls';
import { HeaderResolver, I18nContext, I18nLoader, I18nModule } from 'nestjs-i18n';
import { Arg, Ctx, OrchestratorModule, OrchestratorService, Tool } from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { PLATFORMS, serve } from './serve.js';

const Account = new EntitySchema<any>({
  name: 'Account',
  properties: { id: { type: 'number', primary: true }, cents: { type: 'number' } },
});

class Greetings extends I18nLoader {
  languages = async () => ['en', 'zh'];
  load = async () => ({ en: { hi: 'Hello' }, zh: { hi: '你好' } });
}

@Injectable()
class RememberName {
  constructor(private readonly cls: ClsService) {}
  canActivate(context) {
    this.cls.set('name', context.switchToHttp().getRequest().params.name);
    return true;
  }
}

@Injectable()
class Bank {
  constructor(private readonly orm: MikroORM) {}

  @Tool() async withdraw(@Arg('id') id: number, @Arg('cents') cents: number) {
    const account = await this.orm.em.findOneOrFail(Account, id);
    account.cents -= cents;
    if (account.cents < 0) throw new ConflictException('Not enough money.');
    await this.orm.em.flush();
    return account.cents;
  }

  @Tool({ effect: 'read' }) @CacheKey('whoami') whoami(@Ctx() call) {
    return call.user.id;
  }
}

@Controller()
class Routes {
  constructor(
    private readonly orchestrator: OrchestratorService,
    private readonly cls: ClsService,
  ) {}

  @Tool() @Post('greet') greet() {
    return I18nContext.current()!.t('hi');
  }

  @Get('hello/admin') admin() {
    return ['secret'];
  }

  @Tool() @Get('hello/:name') @UseGuards(RememberName) async hello(@Param('name') _name: string) {
    await sleep(5);
    return [this.cls.get('name'), this.cls.get('fromMiddleware')];
  }

  @Tool() @Get('echo') echo(@Query('word') word: string) {
    return word;
  }

  @Get('chat') async chat(@Req() request, @Query('steps') steps: string, @Query('user') id: string) {
    const turns = JSON.parse(steps).map((call) =>
      Array.isArray(call[0]) ? call.map((one) => callsTool(one[0], one[1])) : callsTool(call[0], call[1]),
    );
    const run = await this.orchestrator.run('Go.', {
      request,
      user: { id },
      model: scriptedModel([...turns, 'Done.']),
    });
    return run.calls.map(({ result, error }) => result ?? error!.message);
  }
}

for (const platform of PLATFORMS) {
  void test(`calls of a run that a GET started share nothing, on ${platform}`, async (t) => {
    const orm = await MikroORM.init({
      driver: SqliteDriver,
      dbName: ':memory:',
      driverOptions: new NodeSqliteDialect(':memory:'),
      entities: [Account],
    });
    await orm.schema.create();
    await orm.em.fork().insertMany(
      Account,
      [1, 2].map((id) => ({ id, cents: 10 })),
    );

    @Module({
      imports: [
        CacheModule.register({ ttl: 3_600_000 }),
        ClsModule.forRoot({
          global: true,
          middleware: { mount: true, setup: (cls) => cls.set('fromMiddleware', 'kept') },
        }),
        I18nModule.forRoot({
          fallbackLanguage: 'en',
          loader: Greetings,
          loaderOptions: {},
          resolvers: [new HeaderResolver(['x-language'])],
        }),
        OrchestratorModule.forRoot(),
      ],
      controllers: [Routes],
      providers: [Bank, { provide: MikroORM, useValue: orm }, { provide: APP_INTERCEPTOR, useClass: CacheInterceptor }],
    })
    class App {
      configure(consumer) {
        consumer.apply((_request, _response, next) => RequestContext.create(orm.em, next)).forRoutes('{*all}');
      }
    }
    const { app, send } = await serve(App, platform);
    t.after(() => app.close().then(() => orm.close()));
    const run = async (user, ...calls) => {
      const steps = JSON.stringify(calls);
      return (
        await send(user, 'GET', `/chat?${new URLSearchParams({ user, steps }).toString()}`, undefined, {
          'x-language': user,
        })
      ).body;
    };

    assert.deepEqual(
      await run('a', [
        ['hello', { name: 'x' }],
        ['hello', { name: 'y' }],
      ]),
      [
        ['x', 'kept'],
        ['y', 'kept'],
      ],
    );
    assert.deepEqual(await run('a', ['whoami'], ['echo', { word: 'x' }]), ['a', 'x']);
    assert.deepEqual(await run('b', ['whoami'], ['echo', { word: 'y' }]), ['b', 'y']);
    await send('admin', 'GET', '/hello/admin');
    assert.match((await run('a', ['hello', { name: 'admin' }]))[0], /another handler/);
    assert.deepEqual(await run('zh', ['greet']), ['你好']);
    const withdrawals = await run('a', ['withdraw', { id: 1, cents: 50 }], ['withdraw', { id: 2, cents: 3 }]);
    assert.deepEqual(withdrawals, ['Not enough money.', 7]);
    assert.deepEqual(
      (await orm.em.fork().findAll(Account)).map(({ cents }) => cents),
      [10, 7],
    );
  });
}
