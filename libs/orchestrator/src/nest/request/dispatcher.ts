import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders, Server } from 'node:http';
import { Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { HandledCall } from '../../tools/tool.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure, ConfigurationError } from '../../types/errors.js';
import { logWarning } from '../../util/log.js';
import { addressOf, SignIn } from '../sign-in.js';
import { Exchange } from './exchange.js';
import { forwarded, joinHeaders } from './headers.js';
import type { Target } from './target.js';

const needsAdapter = (origin: string): string =>
  `${origin} is called by a request, but this application has no HTTP adapter. In a test, write ` +
  '"const app = await module.createNestApplication().init();". In a worker or a script, write ' +
  '"const app = await (await NestFactory.create(AppModule)).init();". Neither needs to listen.';

/** Sends one request for a call. A probe goes no further than its guards. */
export type Send = (isProbe: boolean) => Exchange;

/** Sends calls to the application's own server. */
@Injectable()
export class Dispatcher {
  private hasBooted = false;
  private server?: Promise<Server>;

  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly signIn: SignIn,
  ) {}

  /** `origin` is that of any route or resolver. A process that takes stored runs would fail each one's calls for good. */
  finishBoot(origin: string, takesStoredRuns: boolean): void {
    if (takesStoredRuns && !this.adapterHost.httpAdapter) throw new ConfigurationError(needsAdapter(origin));
    this.hasBooted = true;
  }

  /** Each request starts from the async context that this is called in, and so gets nothing from an earlier attempt. */
  async prepare(call: HandledCall, target: Target, ownHeaders: IncomingHttpHeaders | undefined): Promise<Send> {
    const context = new AsyncResource('orchestrator-call');
    const server = await this.serverFor(target);
    const credentials = await this.signIn.forRequest(call.caller);
    const composed = await target.compose(call.sent);
    const chat: { headers?: IncomingHttpHeaders; socket?: any; ip?: string } | undefined = call.caller.request;
    const body = composed.body === undefined ? undefined : JSON.stringify(composed.body);
    const headers = joinHeaders(
      { host: 'localhost', accept: 'application/json', 'content-type': body && 'application/json' },
      chat ? forwarded(chat.headers) : credentials.headers,
      composed.headers,
      ownHeaders,
    );
    const peer = {
      remoteAddress: chat?.socket?.remoteAddress ?? chat?.ip ?? addressOf(call.caller),
      encrypted: chat?.socket?.encrypted,
    };
    const { method, path } = composed;

    return (isProbe) => {
      // Idempotency middleware would store a probe's 428, and replay it to the attempt that has the same key.
      if (EFFECTS[call.view.effect].isWrite) headers['idempotency-key'] = isProbe ? randomUUID() : call.idempotencyKey;
      const request = { method, path, headers, body, peer };
      return context.runInAsyncScope(() => new Exchange({ call, target, credentials }, composed, server, request));
    };
  }

  private serverFor({ origin }: Target): Promise<Server> {
    const adapter = this.adapterHost.httpAdapter;
    // Fastify takes no more routes once it is ready, so an early call would break the boot.
    if (adapter && this.hasBooted)
      return (this.server ??= Promise.resolve(adapter.getInstance().ready?.()).then(() => adapter.getHttpServer()));
    const problem = adapter
      ? `${origin} is called by a request, which the application cannot take yet. Start this run in onApplicationBootstrap, or later.`
      : needsAdapter(origin);
    logWarning(problem);
    throw new CallFailure('internal', problem);
  }
}
