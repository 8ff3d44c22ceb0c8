import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { getHeapStatistics } from 'node:v8';
import { HttpStatus } from '@nestjs/common';
import { bytesOf } from '../../util/sizes.js';

/** Express's own limit. The number of runs bounds these. */
const SMALL_BYTES = 100 * 1024;
/** A chat is held several times over: as it came, parsed, and as it goes to the model and the store. */
const HEAP_SHARE = 1 / 16;
const LONGEST_WAIT_MS = 60_000;
/** A body has room before any guard has seen it, so one that is still arriving after this long gives way to those who wait. */
const LONGEST_UPLOAD_MS = 20_000;

/** A chunked or compressed body's length is not known until it has been read. */
const statedBytes = ({ headers }: IncomingMessage): number | undefined =>
  headers['content-encoding'] || headers['transfer-encoding'] ? undefined : Number(headers['content-length'] ?? 0);

export const isSmall = (request: IncomingMessage): boolean => (statedBytes(request) ?? Infinity) <= SMALL_BYTES;

/** Lets large bodies be read only while those that are being answered leave room in the heap. The others wait, unread. */
export class Admission {
  private readonly room = getHeapStatistics().heap_size_limit * HEAP_SHARE;
  private readonly held = new Map<IncomingMessage, number>();
  private heldBytes = 0;
  private readonly waiting = new Map<IncomingMessage, () => void>();

  constructor(private readonly maxBodyBytes: number) {}

  /** Calls `read` once there is room, which is kept until the response is closed. After a long wait it refuses instead. */
  admit(request: IncomingMessage, response: ServerResponse, read: () => void): void {
    // Its client left while the application's own middleware ran, so `close` will not come again.
    if (response.closed) return;
    let timer = setTimeout(() => (this.waiting.delete(request), refuse(response)), LONGEST_WAIT_MS);
    const start = (): void => {
      clearTimeout(timer);
      timer = setInterval(() => request.complete || this.waiting.size === 0 || request.destroy(), LONGEST_UPLOAD_MS);
      read();
    };
    // It goes on in the context of its own request, and not of the one that made room.
    this.waiting.set(request, AsyncResource.bind(start));
    response.once('close', () => {
      clearTimeout(timer);
      this.waiting.delete(request);
      this.hold(request, 0);
      this.admitThoseThatFit();
    });
    this.admitThoseThatFit();
  }

  noteParsed(request: IncomingMessage, body: unknown): void {
    if (statedBytes(request) !== undefined || !this.held.has(request)) return;
    const bytes = bytesOf(body);
    this.hold(request, bytes > SMALL_BYTES ? bytes : 0);
    this.admitThoseThatFit();
  }

  private admitThoseThatFit(): void {
    for (const [request, read] of this.waiting) {
      const bytes = Math.min(statedBytes(request) ?? Infinity, this.maxBodyBytes);
      if (this.heldBytes > 0 && this.heldBytes + bytes > this.room) return;
      this.waiting.delete(request);
      this.hold(request, bytes);
      read();
    }
  }

  private hold(request: IncomingMessage, bytes: number): void {
    this.heldBytes += bytes - (this.held.get(request) ?? 0);
    if (bytes > 0) this.held.set(request, bytes);
    else this.held.delete(request);
  }
}

function refuse(response: ServerResponse): void {
  const message = 'The server is answering too many large chats. Nothing was started. Try again in a few seconds.';
  response.writeHead(HttpStatus.TOO_MANY_REQUESTS, { 'content-type': 'application/json', 'retry-after': '5' });
  response.end(JSON.stringify({ error: { code: 'overloaded', message } }));
}
