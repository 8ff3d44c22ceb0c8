import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';

export interface HttpRequest {
  query?: Record<string, unknown>;
  headers: IncomingHttpHeaders;
  method: string;
  url: string;
  params: Record<string, string>;
  body?: unknown;
  user?: any;
  /** On Fastify, Node's own request. */
  raw?: IncomingMessage;
}

/** What Express's response and Fastify's reply have in common. */
export interface HttpResponse {
  status(code: number): unknown;
  header(name: string, value: string): unknown;
  send(body?: unknown): unknown;
  getHeaders(): object;
  raw?: ServerResponse;
  hijack?(): unknown;
}

/** One server-sent event. */
export interface Frame {
  data: object | '[DONE]';
  name?: string;
  id?: number;
}

// Proxies drop a connection that is silent for long, and a slow model can be.
const HEARTBEAT_MS = 15_000;
/** A client that reads nothing for this long, or falls this far behind, is dropped. */
const MOST_STALL_MS = 60_000;
const MOST_UNSENT_BYTES = 64 * 1024 * 1024;

/** One request's response, on Express or Fastify. */
export class Exchange {
  /** Aborts if the client goes away before the response is complete. */
  readonly dropped: AbortSignal;
  private readonly raw: ServerResponse;
  private heartbeat?: NodeJS.Timeout;
  private isSent = false;
  private stall?: NodeJS.Timeout;

  constructor(private readonly response: HttpResponse) {
    const raw = (this.raw = response.raw ?? (response as unknown as ServerResponse));
    const controller = new AbortController();
    this.dropped = controller.signal;
    if (raw.destroyed) controller.abort();
    raw.once('close', () => {
      clearTimeout(this.stall);
      if (!raw.writableEnded) controller.abort();
    });
  }

  get isStreaming(): boolean {
    return this.heartbeat !== undefined;
  }

  get isAnswered(): boolean {
    return this.raw.headersSent || this.isSent;
  }

  send(status: number, body: object | string | undefined, headers: Record<string, string> = {}): void {
    for (const [name, value] of Object.entries(headers)) this.response.header(name, value);
    this.isSent = true;
    this.response.status(status);
    this.response.send(body);
  }

  /** Takes the response over from the framework. Fastify keeps headers, such as those of CORS, to itself until it sends. */
  takeOver(): ServerResponse {
    const { response, raw } = this;
    for (const [name, value] of Object.entries(response.getHeaders() as OutgoingHttpHeaders))
      if (value !== undefined) raw.setHeader(name, value);
    response.hijack?.();
    return raw;
  }

  startStream(headers: Record<string, string> = {}): void {
    if (this.isStreaming) return;
    const raw = this.takeOver();
    raw.writeHead(200, {
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no',
      ...headers,
    });
    raw.flushHeaders();
    raw.on('drain', () => {
      clearTimeout(this.stall);
      this.stall = undefined;
    });
    this.heartbeat = setInterval(() => this.write(':\n\n'), HEARTBEAT_MS);
  }

  /** JSON has no line breaks, so no text in an event can start another. */
  frame({ data, name, id }: Frame): void {
    this.write(
      `${id ? `id: ${id}\n` : ''}${name ? `event: ${name}\n` : ''}data: ${data === '[DONE]' ? data : JSON.stringify(data)}\n\n`,
    );
  }

  endStream(): void {
    clearInterval(this.heartbeat);
    this.raw.end();
  }

  private write(text: string): void {
    const { raw } = this;
    if (raw.writableLength > MOST_UNSENT_BYTES) raw.destroy();
    if (!raw.destroyed && !raw.write(text)) this.stall ??= setTimeout(() => raw.destroy(), MOST_STALL_MS).unref();
  }
}
