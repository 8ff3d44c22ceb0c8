import type { SharedBreakers } from '../../policies/breaker.js';
import type { Channel } from './channel.js';
import type { Database } from './database.js';

const OPEN = `INSERT INTO open_breakers VALUES ($1, now() + $2 * interval '1 millisecond')
  ON CONFLICT (name) DO UPDATE SET until = excluded.until`;
const STILL_OPEN = `SELECT name, extract(epoch FROM until - now())::float * 1000 AS "forMs" FROM open_breakers WHERE until > now()`;

/** Keeps the open breakers in memory, so that a call never waits for Postgres. The table is for whoever missed the signal. */
export class PostgresBreakers implements SharedBreakers {
  private readonly untils = new Map<string, number>();

  constructor(
    private readonly db: Database,
    private readonly channel: Channel,
    private readonly onError: (error: unknown) => void,
  ) {
    channel.signals$.subscribe((signal) => signal.type === 'breaker' && this.note(signal));
    channel.connected$.subscribe(() => void this.load().catch(onError));
  }

  open(name: string, forMs: number): void {
    this.channel.send({ type: 'breaker', name, forMs });
    this.db.rows(OPEN, name, forMs).catch(this.onError);
  }

  openUntil(name: string): number {
    return this.untils.get(name) ?? 0;
  }

  async load(): Promise<void> {
    for (const breaker of await this.db.rows<{ name: string; forMs: number }>(STILL_OPEN)) this.note(breaker);
  }

  async forgetExpired(): Promise<void> {
    for (const [name, until] of this.untils) if (until <= Date.now()) this.untils.delete(name);
    await this.db.rows('DELETE FROM open_breakers WHERE until < now()');
  }

  private note({ name, forMs }: { name: string; forMs: number }): void {
    this.untils.set(name, Date.now() + forMs);
  }
}
