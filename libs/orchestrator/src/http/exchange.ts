import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';

export interface HttpRequest {
  headers: IncomingHttpHeaders;
  method: string;
  params: Record<string, string>;
  body?: unknown;
  user?: any;
}

interface FastifyReply {
  raw: ServerResponse;
  hijack(): void;
  getHeaders(): OutgoingHttpHeaders;
}
export type HttpResponse = ServerResponse | FastifyReply;

// Proxies drop a connection that is silent for long, and a slow model can be.
const HEARTBEAT_MS = 15_000;

/** One request's response, on Express or Fastify. */
export class Exchange {
  /** Aborts if the client goes away before the response is complete. */
  readonly dropped: AbortSignal;
  readonly wantsEvents: boolean;
  lastEvent?: string;
  private readonly raw: ServerResponse;
  private heartbeat?: NodeJS.Timeout;

  constructor(
    private readonly adapter: AbstractHttpAdapter,
    request: HttpRequest,
    private readonly response: HttpResponse,
  ) {
    this.wantsEvents = request.headers.accept?.includes('text/event-stream') ?? false;
    const raw = (this.raw = 'raw' in response ? response.raw : response);
    const controller = new AbortController();
    this.dropped = controller.signal;
    if (raw.destroyed) controller.abort();
    raw.once('close', () => raw.writableEnded || controller.abort());
  }

  get isStreaming(): boolean {
    return this.heartbeat !== undefined;
  }

  json(status: number, body: object | undefined, headers: Record<string, string> = {}): void {
    for (const [name, value] of Object.entries(headers)) this.adapter.setHeader(this.response, name, value);
    this.adapter.reply(this.response, body, status);
  }

  /** JSON has no line breaks, so no text in an event can start another. */
  event(data: object, name?: string, id?: number): void {
    if (!this.isStreaming) this.startStream();
    this.lastEvent = name;
    this.raw.write(`${id ? `id: ${id}\n` : ''}${name ? `event: ${name}\n` : ''}data: ${JSON.stringify(data)}\n\n`);
  }

  endStream(): void {
    clearInterval(this.heartbeat);
    this.raw.end();
  }

  startStream(): void {
    const { response, raw } = this;
    // Fastify keeps headers, such as those of CORS, to itself until it sends.
    const earlier = 'raw' in response ? response.getHeaders() : {};
    if ('raw' in response) response.hijack();
    raw.writeHead(200, {
      ...earlier,
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no',
    });
    raw.flushHeaders();
    this.heartbeat = setInterval(() => raw.write(':\n\n'), HEARTBEAT_MS);
  }
}
