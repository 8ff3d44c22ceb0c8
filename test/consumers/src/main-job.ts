import 'reflect-metadata';
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { type CanActivate, type ExecutionContext, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { APP_GUARD, NestFactory, REQUEST } from '@nestjs/core';
import { Exclude } from 'class-transformer';
import { IsInt } from 'class-validator';
import {
  Arg,
  DependsOn,
  getToolCall,
  OrchestratorModule,
  OrchestratorService,
  Tool,
  WorkerPool,
} from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';

class UserRef {
  @IsInt() userId!: number;
}
class Order {
  id = 'A-1';
  @Exclude() margin = 0.4;
}

@Injectable()
class OwnOrdersGuard implements CanActivate {
  canActivate(context: ExecutionContext) {
    const call = getToolCall(context)!;
    return call.args.userId === call.user.id;
  }
}

@Injectable({ scope: Scope.REQUEST })
class NotBannedGuard implements CanActivate {
  constructor(@Inject(REQUEST) private readonly request: { user?: { banned?: boolean } }) {}
  canActivate() {
    return !this.request.user?.banned;
  }
}

@Injectable()
class Orders {
  @Tool({ name: 'get_user_id', effect: 'read', returns: UserRef })
  find(@Arg('phone') phone: string) {
    return { userId: phone.length };
  }

  @Tool({ name: 'get_orders', effect: 'read' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @UseGuards(OwnOrdersGuard)
  list(_args: UserRef) {
    return [new Order()];
  }
}

export async function mainJob() {
  const server = createServer((_request, response) => response.end('{"choices":[{"message":{"content":"Hi."}}]}'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const model = { name: 'mock', baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1` };

  @Module({
    imports: [OrchestratorModule.forRoot({ model, store: sqliteStore(':memory:'), http: { public: true } })],
    providers: [Orders, { provide: APP_GUARD, useClass: NotBannedGuard, scope: Scope.REQUEST }],
  })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false, forceCloseConnections: true });
  try {
    await app.listen(0, '127.0.0.1');
    const outcomeFor = async (user: { id: number; banned?: boolean }) => {
      const scripted = scriptedModel([callsTool('get_orders', { phone: '138' }), 'One order.']);
      const { calls } = await app.get(OrchestratorService).run('Orders of 138?', { user, model: scripted });
      return JSON.stringify(calls.map(({ result, error }) => result ?? error?.code));
    };
    assert.equal(await outcomeFor({ id: 3 }), '[{"userId":3},[{"id":"A-1"}]]');
    assert.equal(await outcomeFor({ id: 4 }), '[{"userId":3},"forbidden"]');
    assert.equal(await outcomeFor({ id: 3, banned: true }), '["forbidden","dependency_failed"]');
    assert.equal(await app.get(WorkerPool).run(resolve('dist/square.js'), 7, new AbortController()), 49);

    const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"input":"Hello"}' };
    const response = await fetch(`${await app.getUrl()}/orchestrator/runs`, init);
    return ((await response.json()) as { text: string }).text;
  } finally {
    await app.close();
    server.close().closeAllConnections();
  }
}
