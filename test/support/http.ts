import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { UnauthorizedException } from '@nestjs/common';

/** Takes the user's id from the `x-user` header. */
export class HeaderGuard {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    if (!request.headers['x-user']) throw new UnauthorizedException();
    request.user = { id: request.headers['x-user'] };
    return true;
  }
}

export const PLATFORMS = ['express', 'fastify'];

export function post(url, body, headers = {}, signal?) {
  return fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-user': 'u1', ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
    signal,
  });
}

export const get = (url, headers = {}) => fetch(url, { headers: { 'x-user': 'u1', ...headers } });
export const jsonOf = async (response): Promise<any> => (await response).json();

export async function eventsOf(response): Promise<any[]> {
  const text = await (await response).text();
  return Array.from<any, any>(text.matchAll(/^data: (.*)$/gm), ([, data]) => JSON.parse(data));
}

/** Resolves once the server has seen the client of its next request leave, and has had its turn to act on that. */
export async function nextHangUp(app) {
  const [, response] = await once(app.getHttpServer(), 'request');
  await once(response, 'close');
  await nextTurn();
}
