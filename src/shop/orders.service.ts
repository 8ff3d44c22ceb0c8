import { Injectable, UseGuards } from '@nestjs/common';
import { Ctx, DependsOn, Tool, type ToolContext, ToolError } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';
import { ListOrdersDto, Order, OrderDetails, OrderRef, RefundDto } from './orders.dto.js';
import { MayRefundGuard } from './staff.guards.js';
import type { Staff } from './staff.service.js';

const MOST_WITHOUT_APPROVAL = 100;
const ORDER = 'id AS orderId, item, cents / 100.0 AS total, status';
const REFUNDED = '(SELECT total(cents) / 100 FROM refunds WHERE order_id = orders.id) AS refunded';
const REFUND = 'id AS refundId, order_id AS orderId, cents / 100.0 AS amount';

@Injectable()
export class OrdersService {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({
    name: 'get_orders',
    description: "List a customer's orders",
    effect: 'read',
    returns: [Order],
    group: 'orders',
  })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  listOrders({ userId }: ListOrdersDto): Order[] {
    return this.db.all<Order>(`SELECT ${ORDER} FROM orders WHERE customer_id = ? ORDER BY id`, userId);
  }

  @Tool({
    name: 'get_order',
    description: 'Get one order by its id',
    effect: 'read',
    returns: OrderDetails,
    group: 'orders',
  })
  getOrder({ orderId }: OrderRef): OrderDetails {
    const order = this.db.get<OrderDetails>(`SELECT ${ORDER}, ${REFUNDED} FROM orders WHERE id = ?`, orderId);
    if (!order) throw new ToolError(`There is no order ${orderId}.`);
    return order;
  }

  @Tool({
    name: 'refund_order',
    description: 'Refund an order',
    effect: 'idempotent-write',
    group: 'payments',
    approval: {
      when: ({ amount }: RefundDto) => amount > MOST_WITHOUT_APPROVAL,
      by: ({ role }: Staff) => role === 'supervisor',
      expiresMs: 24 * 60 * 60 * 1_000,
    },
  })
  @UseGuards(MayRefundGuard)
  refund({ orderId, amount, reason }: RefundDto, @Ctx() call: ToolContext): unknown {
    // The key is what makes this write safe to repeat.
    const earlier = this.db.get(`SELECT ${REFUND} FROM refunds WHERE key = ?`, call.idempotencyKey);
    if (earlier) return earlier;

    const { total, refunded } = this.getOrder({ orderId });
    const cents = Math.round(amount * 100);
    const centsLeft = Math.round((total - refunded) * 100);
    if (cents > centsLeft) throw new ToolError(`Only ${centsLeft / 100} yuan of ${orderId} can still be refunded.`);
    const sql = `INSERT INTO refunds (key, order_id, cents, reason) VALUES (?, ?, ?, ?) RETURNING ${REFUND}`;
    return this.db.get(sql, call.idempotencyKey, orderId, cents, reason ?? null);
  }
}
