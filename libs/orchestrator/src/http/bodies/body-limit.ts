import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Readable, Transform } from 'node:stream';
import { Inject, Injectable } from '@nestjs/common';
import { type AbstractHttpAdapter, HttpAdapterHost } from '@nestjs/core';
import { HTTP_OPTIONS, type HttpOptions } from '../http-options.js';
import { Admission, isSmall } from './admission.js';
import { StructureCount } from './structure-count.js';

type ExpressRequest = IncomingMessage & { body?: unknown; rawBody?: Buffer };
type Next = (error?: unknown, payload?: Readable) => void;
type Middleware = (request: ExpressRequest, response: ServerResponse, next: Next) => void;

const LEAST_STRUCTURE_BYTES = 2 * 1024 * 1024;

/**
 * Lets a chat hold a photo, which Express's 100 kB and Fastify's 1 MiB do not, and leaves the application's other routes alone.
 * It starts in its constructor, since Nest adds its own parser and the routes before any hook is called.
 */
@Injectable()
export class BodyLimit {
  private readonly endings: string[];
  private readonly limit: number;
  private readonly admission: Admission;

  constructor(
    @Inject(HTTP_OPTIONS) { path = 'orchestrator', maxBodyBytes = 20 * 1024 * 1024 }: HttpOptions,
    host: HttpAdapterHost,
  ) {
    // The application's global prefix is not known yet.
    this.endings = ['chat', 'v1/chat/completions'].map((route) => `/${path}/${route}`.replace(/\/+/g, '/'));
    this.limit = maxBodyBytes;
    this.admission = new Admission(maxBodyBytes);
    host.init$.subscribe(() => {
      const adapter: AbstractHttpAdapter | undefined = host.httpAdapter;
      if (adapter?.getType() === 'express') this.raiseOnExpress(adapter);
      if (adapter?.getType() === 'fastify') this.raiseOnFastify(adapter);
    });
  }

  private isChat(url = ''): boolean {
    return this.endings.some((ending) => url.split('?')[0]!.endsWith(ending));
  }

  private newCount(): StructureCount {
    return new StructureCount(Math.max(LEAST_STRUCTURE_BYTES, this.limit / 10));
  }

  private raiseOnExpress(adapter: AbstractHttpAdapter): void {
    const { admission } = this;
    const onlyForChats =
      (parse: Middleware): Middleware =>
      (request, response, next) => {
        if (!this.isChat(request.url)) return next();
        if (isSmall(request)) return parse(request, response, next);
        const parsed: Next = (error) => (admission.noteParsed(request, request.body), next(error));
        admission.admit(request, response, () => parse(request, response, parsed));
      };
    const verify = (request: ExpressRequest, _response: unknown, bytes: Buffer, charset: string): void => {
      const refusal = isSmall(request) ? undefined : this.newCount().add(bytes, charset);
      if (refusal) throw refusal;
      // A guard may need it, if the application keeps raw bodies.
      request.rawBody = bytes;
    };
    // Express is no dependency of ours, so Nest's adapter is asked to make the parser.
    const borrower = Object.assign(Object.create(adapter), {
      use: (parse: Middleware) => adapter.use(onlyForChats(parse)),
    });
    borrower.useBodyParser('json', false, { limit: this.limit, verify });
  }

  private raiseOnFastify(adapter: AbstractHttpAdapter): void {
    type Request = { raw: IncomingMessage; body?: unknown };
    const preParsing = ({ raw }: Request, reply: { raw: ServerResponse }, payload: Readable, next: Next): void => {
      if (isSmall(raw)) return next();
      const count = this.newCount();
      const counted = new Transform({ transform: (chunk, _encoding, done) => done(count.add(chunk), chunk) });
      // Fastify compares this with Content-Length, and a plugin that decompresses sets it.
      Object.defineProperty(counted, 'receivedEncodedLength', {
        get: () => Reflect.get(payload, 'receivedEncodedLength'),
      });
      payload.on('error', (error) => counted.destroy(error));
      this.admission.admit(raw, reply.raw, () => next(null, payload.pipe(counted)));
      counted.on('error', () => undefined);
    };
    const preValidation = ({ raw, body }: Request, _reply: unknown, next: Next): void => {
      this.admission.noteParsed(raw, body);
      next();
    };
    adapter.getInstance().addHook('onRoute', (route: Record<string, any>) => {
      if (!this.isChat(route.url)) return;
      route.bodyLimit = this.limit;
      route.preParsing = [route.preParsing ?? [], preParsing].flat();
      route.preValidation = [preValidation, route.preValidation ?? []].flat();
    });
  }
}
