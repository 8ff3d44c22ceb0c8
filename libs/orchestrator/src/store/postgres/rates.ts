import type pg from 'pg';
import { RateLimiterPostgres, RateLimiterRes } from 'rate-limiter-flexible';
import type { SharedRates, Ticket } from '../../policies/rate-limit.js';
import type { Database } from './database.js';

/**
 * rate-limiter-flexible counts in fixed windows, which let twice the limit through around a window's end. So a limit
 * of N calls is N seats that each allow one call a period, and a counter deals the calls round them.
 */
export class PostgresRates implements SharedRates {
  private readonly limiter: RateLimiterPostgres;

  constructor(private readonly db: Database) {
    this.limiter = new RateLimiterPostgres({
      storeClient: { query: (query: pg.QueryConfig) => db.withClient((client) => client.query(query)) },
      storeType: 'client',
      tableName: 'rate_limits',
      tableCreated: true,
      clearExpiredByTimeout: false,
      points: 1,
      duration: 1,
    });
  }

  async ticketFor(name: string, calls: number, perMs: number): Promise<Ticket> {
    const { limiter } = this;
    const seconds = Math.ceil(perMs) / 1_000;
    // A counter that starts again can only make a call wait longer.
    const counting = { customDuration: Math.max(60, 100 * seconds) };
    const { consumedPoints: count } = await limiter.penalty(name, 1, counting);
    // Tickets that are given back after that take it below zero.
    const seat = `${name}:${((count % calls) + calls) % calls}`;
    return {
      redeem: () =>
        limiter.consume(seat, 1, { customDuration: seconds }).then(
          () => 0,
          (refusal: unknown) => {
            if (refusal instanceof RateLimiterRes) return Math.max(1, refusal.msBeforeNext);
            throw refusal;
          },
        ),
      start: () => void limiter.block(seat, seconds).catch(() => undefined),
      giveBack: () => void limiter.reward(name, 1, counting).catch(() => undefined),
    };
  }

  async forgetExpired(): Promise<void> {
    await this.db.rows('DELETE FROM rate_limits WHERE expire < $1', Date.now() - 60_000);
  }
}
