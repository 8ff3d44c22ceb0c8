import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Arg, Ctx, Tool, type ToolContext, ToolError, Undo } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';

// Stands in for the round trip to the warehouse or the carrier.
const DELAY_MS = 60;
const SNOWED_IN = 'Harbin';
const STEP = { effect: 'idempotent-write', group: 'warehouse' } as const;

/** The steps of an exchange. The model is not offered them, and gets the workflow `exchange_order` instead. */
@Injectable()
export class ExchangesService {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({ name: 'reserve_item', ...STEP })
  @Undo('cancel_booking', { bookingId: 'result.bookingId' })
  reserve(@Arg('orderId') orderId: string, @Ctx() call: ToolContext): Promise<unknown> {
    return this.book('stock', orderId, call);
  }

  @Tool({ name: 'book_pickup', ...STEP })
  @Undo('cancel_booking', { bookingId: 'result.bookingId' })
  pickUp(@Arg('orderId') orderId: string, @Ctx() call: ToolContext): Promise<unknown> {
    return this.book('pickup', orderId, call);
  }

  @Tool({ name: 'book_delivery', ...STEP })
  deliver(@Arg('orderId') orderId: string, @Ctx() call: ToolContext): Promise<unknown> {
    const sql = 'SELECT 1 FROM orders JOIN customers ON customers.id = customer_id WHERE orders.id = ? AND city = ?';
    if (this.db.of(call.tenant).get(sql, orderId, SNOWED_IN))
      throw new ToolError(`The carrier cannot deliver to ${SNOWED_IN} this week.`);
    return this.book('delivery', orderId, call);
  }

  @Tool({ name: 'cancel_booking', ...STEP })
  async cancel(@Arg('bookingId') bookingId: number, @Ctx() { tenant }: ToolContext): Promise<void> {
    await sleep(DELAY_MS);
    this.db.of(tenant).get('DELETE FROM bookings WHERE id = ?', bookingId);
  }

  private async book(kind: string, orderId: string, { tenant, idempotencyKey: key }: ToolContext): Promise<unknown> {
    await sleep(DELAY_MS);
    this.db.of(tenant).get('INSERT OR IGNORE INTO bookings (key, kind, order_id) VALUES (?, ?, ?)', key, kind, orderId);
    return this.db.of(tenant).get('SELECT id AS bookingId FROM bookings WHERE key = ?', key);
  }
}
