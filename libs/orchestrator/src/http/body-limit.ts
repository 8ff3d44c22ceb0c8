import { Inject, Injectable } from '@nestjs/common';
import { type AbstractHttpAdapter, HttpAdapterHost } from '@nestjs/core';
import type { HttpRequest } from './exchange.js';
import { HTTP_OPTIONS, type HttpOptions } from './http-options.js';

type Middleware = (request: HttpRequest, response: unknown, next: () => void) => void;

/**
 * Lets a chat hold a photo, which Express's 100 kB and Fastify's 1 MiB do not, and leaves the application's other routes alone.
 * It starts in its constructor, since Nest adds its own parser and the routes before any hook is called.
 */
@Injectable()
export class BodyLimit {
  constructor(
    @Inject(HTTP_OPTIONS) { path = 'orchestrator', maxBodyBytes = 20 * 1024 * 1024 }: HttpOptions,
    host: HttpAdapterHost,
  ) {
    // The application's global prefix is not known yet.
    const endings = ['chat', 'v1/chat/completions'].map((route) => `/${path}/${route}`.replace(/\/+/g, '/'));
    const isChat = (url: string): boolean => endings.some((ending) => url.split('?')[0]!.endsWith(ending));
    host.init$.subscribe(() => {
      const adapter: AbstractHttpAdapter | undefined = host.httpAdapter;
      if (adapter?.getType() === 'express') raiseOnExpress(adapter, isChat, maxBodyBytes);
      if (adapter?.getType() !== 'fastify') return;
      adapter.getInstance().addHook('onRoute', (route: { url: string; bodyLimit?: number }) => {
        if (isChat(route.url)) route.bodyLimit = maxBodyBytes;
      });
    });
  }
}

function raiseOnExpress(adapter: AbstractHttpAdapter, isChat: (url: string) => boolean, limit: number): void {
  const onlyForChats =
    (parse: Middleware): Middleware =>
    (request, response, next) =>
      isChat(request.url) ? parse(request, response, next) : next();
  // Express is no dependency of ours, so Nest's adapter is asked to make the parser.
  const borrower = Object.assign(Object.create(adapter), {
    use: (parse: Middleware) => adapter.use(onlyForChats(parse)),
  });
  // With the raw body, which a guard may need if the application keeps it.
  borrower.useBodyParser('json', true, { limit });
}
