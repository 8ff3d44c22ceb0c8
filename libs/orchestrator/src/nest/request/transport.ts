import { AsyncResource } from 'node:async_hooks';
import { type IncomingHttpHeaders, type IncomingMessage, request, Server, type ServerResponse } from 'node:http';
import { type Duplex, duplexPair } from 'node:stream';

export interface RawRequest {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body?: string;
  /** What the application's end of the connection says of the client. */
  peer: { remoteAddress: string; encrypted?: boolean };
}

export interface RawResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** What an application may ask of a TCP socket, and a stream in memory lacks. */
const TCP_METHODS = {
  address: (): object => ({}),
  setTimeout: returnThis,
  setNoDelay: returnThis,
  setKeepAlive: returnThis,
};

function returnThis<T>(this: T): T {
  return this;
}

const connections = new WeakMap<object, Connection>();

/**
 * Parses what a connection sends, and never listens. The application's own server cannot be given the connection, since it
 * may expect TLS or HTTP/2 on it.
 */
const parser = new (class extends Server {
  // An instrumented `emit` would trace each request twice.
  override emit(event: string, ...args: any[]): boolean {
    if (event !== 'request') return super.emit(event, ...args);
    connections.get(args[0].socket)!.deliver(args[0], args[1]);
    return true;
  }
})();

/**
 * One request to the application, over a connection in memory. A connection is never used again, since its next request
 * would get this one's async context.
 */
export class Connection {
  /** The application's end. No client can make or name one, so it is all that tells a call from any other request. */
  readonly socket: Duplex;
  readonly response: Promise<RawResponse>;
  private readonly context = new AsyncResource('orchestrator-request');
  private serverResponse?: ServerResponse;

  constructor(
    private readonly server: Pick<Server, 'emit'>,
    { method, path, headers, body, peer }: RawRequest,
  ) {
    const [client, socket] = duplexPair();
    this.socket = Object.assign(socket, TCP_METHODS, peer);
    connections.set(socket, this);
    socket.on('close', () => client.push(null));
    this.response = new Promise((resolve, reject) => {
      const outgoing = request({ method, path, headers, createConnection: () => client }, (incoming) => {
        const chunks: Buffer[] = [];
        incoming.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
        incoming.on('end', () => {
          resolve({ status: incoming.statusCode!, headers: incoming.headers, body: Buffer.concat(chunks) });
        });
      });
      if (body !== undefined) outgoing.setHeader('content-length', Buffer.byteLength(body));
      outgoing.on('error', reject).end(body);
      client.on('close', () => socket.push(null));
      parser.emit('connection', socket);
    });
  }

  deliver(incoming: IncomingMessage, response: ServerResponse): void {
    this.serverResponse = response;
    this.context.runInAsyncScope(() => this.server.emit('request', incoming, response));
  }

  /** Answers in the application's place, past its exception filters. */
  endWith(status: number): void {
    const response = this.serverResponse!;
    if (!response.headersSent) response.statusCode = status;
    response.end();
  }

  /** As a client that goes away. */
  hangUp(): void {
    this.socket.destroy();
  }
}
