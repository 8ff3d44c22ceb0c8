import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';

export interface HttpRequest {
  headers: IncomingHttpHeaders;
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
  private readonly raw: ServerResponse;
  private heartbeat?: NodeJS.Timeout;

  constructor(
    private readonly adapter: AbstractHttpAdapter,
    private readonly response: HttpResponse,
  ) {
    const raw = (this.raw = 'raw' in response ? response.raw : response);
    const controller = new AbortController();
    this.dropped = controller.signal;
    if (raw.destroyed) controller.abort();
    raw.once('close', () => raw.writableEnded || controller.abort());
  }

  get isStreaming(): boolean {
    return this.heartbeat !== undefined;
  }

  json(status: number, body: object, headers: Record<string, string> = {}): void {
    for (const [name, value] of Object.entries(headers)) this.adapter.setHeader(this.response, name, value);
    this.adapter.reply(this.response, body, status);
  }

  /** JSON has no line breaks, so no text in an event can start another. */
  event(name: string, data: object): void {
    if (!this.isStreaming) this.startStream();
    this.raw.write(`event: ${name}\ndata: ${JSON.stringify(data)}\n\n`);
  }

  endStream(): void {
    clearInterval(this.heartbeat);
    this.raw.end();
  }

  private startStream(): void {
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
    this.heartbeat = setInterval(() => raw.write(':\n\n'), HEARTBEAT_MS);
  }
}
