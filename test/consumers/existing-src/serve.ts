import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';

export const PLATFORMS = ['express', 'fastify'];
export const SECRET = 'for tests only';

const jwt = new JwtService({ secret: SECRET, signOptions: { noTimestamp: true } });
export const headersOf = (user) => ({ authorization: `Bearer ${jwt.sign({ sub: user })}` });

export async function serve(module, platform, configure: (app) => unknown = () => undefined) {
  const adapter: any =
    platform === 'fastify' ? new FastifyAdapter({ forceCloseConnections: true }) : new ExpressAdapter();
  const app = await NestFactory.create(module, adapter, {
    logger: false,
    abortOnError: false,
    forceCloseConnections: true,
  });
  configure(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();

  async function send(user, method, path, body?, more = {}): Promise<{ status: number; body: any }> {
    const headers = { ...headersOf(user), ...more, ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
    return { status: response.status, body: JSON.parse((await response.text()) || 'null') };
  }
  return { app, send };
}

/** Has a scripted model make one call. */
export async function callOf(orchestrator, { tool, args = {} }, options): Promise<any> {
  return (await orchestrator.run('Go.', { ...options, model: scriptedModel([callsTool(tool, args), 'Done.']) }))
    .calls[0];
}
