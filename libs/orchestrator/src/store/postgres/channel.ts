import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { Subject } from 'rxjs';
import { parseOrUndefined } from '../../util/json.js';
import type { Signal } from '../coordinator.js';
import type { Database } from './database.js';

// A notification holds less than 8,000 bytes.
const PIECE = /.{1,7900}/g;
const MOST_UNSENT_CHARS = 4_000_000;

/**
 * Carries signals between instances, by LISTEN and NOTIFY. Any user of a database may listen to any channel, so
 * the name of this one is random, and known only to those who can read the store.
 */
export class Channel {
  readonly signals$ = new Subject<Signal>();
  readonly connected$ = new Subject<void>();
  /** Names this process. The listening connection holds an advisory lock on it, which ends when the process does. */
  readonly sender = randomUUID();
  private name?: string;
  private listener?: Promise<pg.Client>;
  private received: string[] = [];
  private unsent: string[] = [];
  private unsentChars = 0;
  private sending?: Promise<void>;

  constructor(private readonly db: Database) {}

  async open(name: string): Promise<void> {
    this.name = name;
    await this.rows('SELECT');
  }

  async close(): Promise<void> {
    await this.sending;
    this.name = undefined;
    await this.disconnect();
  }

  /** Runs on the listening connection, which a busy pool cannot hold up. That also notices if it has broken. */
  async rows<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    const listener = (this.listener ??= this.connect());
    try {
      return (await (await listener).query(text, values)).rows;
    } catch (error) {
      if (this.listener === listener) void this.disconnect();
      throw this.db.explain(error);
    }
  }

  send(signal: Signal): void {
    const text = JSON.stringify(signal);
    if (this.unsentChars + text.length > MOST_UNSENT_CHARS) return;
    this.unsent.push(text);
    this.unsentChars += text.length;
    this.sending ??= this.sendAll();
  }

  /** One batch at a time keeps the order. The pieces of one statement arrive together. */
  private async sendAll(): Promise<void> {
    await Promise.resolve();
    while (this.unsent.length > 0) {
      const pieces = Buffer.from(`[${this.unsent.join()}]`).toString('base64').match(PIECE)!;
      [this.unsent, this.unsentChars] = [[], 0];
      const payloads = pieces.map((piece, index) => `${this.sender} ${index} ${pieces.length} ${piece}`);
      await this.db
        .rows('SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload', this.name, payloads)
        .catch(() => undefined);
    }
    this.sending = undefined;
  }

  private receive(payload = ''): void {
    const [sender, index, count, piece = ''] = payload.split(' ');
    if (sender === this.sender) return;
    if (index === '0') this.received = [];
    if (this.received.push(piece) !== Number(count)) return;
    const signals = parseOrUndefined(Buffer.from(this.received.splice(0).join(''), 'base64').toString());
    for (const signal of Array.isArray(signals) ? signals : []) this.signals$.next(signal as Signal);
  }

  private async connect(): Promise<pg.Client> {
    if (this.name === undefined) throw new Error('the store is closed');
    const client = new this.db.Client(this.db.config);
    client.on('notification', ({ payload }) => this.receive(payload));
    try {
      await client.connect();
      await client.query(
        `LISTEN "${this.name}"; SELECT pg_advisory_lock_shared(hashtextextended('${this.sender}', 0))`,
      );
    } catch (error) {
      void client.end();
      throw error;
    }
    this.connected$.next();
    return client;
  }

  private async disconnect(): Promise<void> {
    const { listener } = this;
    this.listener = undefined;
    await listener?.then((client) => client.end()).catch(() => undefined);
  }
}
