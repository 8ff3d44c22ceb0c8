// Middleware in each way that an application can mount it. A call must pass exactly those that its request passes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Controller, Delete, Get, Injectable, Module, Param, RequestMethod, VersioningType } from '@nestjs/common';
import { RouterModule } from '@nestjs/core';
import { OrchestratorModule, OrchestratorService, Tool } from 'nestjs-tool-orchestrator';
import { callOf, headersOf, PLATFORMS, serve } from './serve.js';

function onlyRoot(request, response, next) {
  if (request.headers.authorization === headersOf('root').authorization) return next();
  response.statusCode = 401;
  response.setHeader('content-type', 'application/json').end('{"message":"Who are you?"}');
}

@Injectable()
class OnlyRoot {
  use = onlyRoot;
}

@Controller({ path: 'keys', version: '2' })
class Keys {
  @Tool() @Get(':id') key(@Param('id') id: string) {
    return { id };
  }

  @Tool() @Delete(':id') revoke(@Param('id') id: string) {
    return { revoked: id };
  }
}

@Module({ controllers: [Keys] })
class Admin {}

const KEY = { path: 'admin/keys/:id', version: '2' };
const [onKey, onGet] = [RequestMethod.ALL, RequestMethod.GET].map((method) => ({ ...KEY, method }));

type Mount = { app?: (app) => unknown; consumer?: (consumer) => unknown };
const MOUNTS: Record<string, Mount> = {
  'app.use()': { app: (app) => app.use(onlyRoot) },
  'app.use() on a path': { app: (app) => app.use('/api/v2/admin', onlyRoot) },
  "the server's own hook": {
    app(app) {
      const server = app.getHttpAdapter().getInstance();
      if (!server.addHook) return server.all('/api/v2/admin/keys/:id', onlyRoot);
      server.addHook('onRequest', (request, reply, done) => onlyRoot(request, reply.raw, done));
    },
  },
  'a class, for a controller': { consumer: (consumer) => consumer.apply(OnlyRoot).forRoutes(Keys) },
  'a wildcard': { consumer: (consumer) => consumer.apply(onlyRoot).forRoutes('{*all}') },
  'a wildcard under a path': { consumer: (consumer) => consumer.apply(onlyRoot).forRoutes('v2/admin/*rest') },
  'a path and a version': { consumer: (consumer) => consumer.apply(onlyRoot).forRoutes(onKey) },
  'one verb': { consumer: (consumer) => consumer.apply(onlyRoot).forRoutes(onGet) },
  'one value of a parameter': {
    consumer: (consumer) => consumer.apply(onlyRoot).forRoutes({ ...onKey, path: 'admin/keys/master' }),
  },
  'all but one verb': { consumer: (consumer) => consumer.apply(onlyRoot).exclude(onGet).forRoutes('{*all}') },
  'all but one value': {
    consumer: (consumer) =>
      consumer
        .apply(onlyRoot)
        .exclude({ ...onKey, path: 'admin/keys/public' })
        .forRoutes(Keys),
  },
};

for (const platform of PLATFORMS) {
  for (const [name, mount] of Object.entries(MOUNTS)) {
    void test(`a call passes middleware by ${name}, on ${platform}`, async (t) => {
      @Module({
        imports: [
          Admin,
          RouterModule.register([{ path: 'admin', module: Admin }]),
          OrchestratorModule.forRoot({ signIn: (user) => headersOf(user.id) }),
        ],
      })
      class App {
        configure(consumer) {
          mount.consumer?.(consumer);
        }
      }
      const { app, send } = await serve(App, platform, (one) => {
        one.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI });
        mount.app?.(one);
      });
      t.after(() => app.close());
      const statuses = new Set<number>();

      for (const user of ['root', 'guest'])
        for (const [tool, method] of Object.entries({ key: 'GET', revoke: 'DELETE' }))
          for (const id of ['master', 'public']) {
            const { status, body } = await send(user, method, `/api/v2/admin/keys/${id}`);
            const got = await callOf(app.get(OrchestratorService), { tool, args: { id } }, { user: { id: user } });
            statuses.add(status);
            assert.deepEqual(
              got.result ?? got.error.code,
              status === 200 ? body : 'forbidden',
              `${user} ${tool} ${id}`,
            );
          }
      assert.deepEqual(statuses, new Set([200, 401]));
    });
  }
}
