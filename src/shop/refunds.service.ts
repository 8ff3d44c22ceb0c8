import { ConflictException, Injectable, NotFoundException, UseGuards } from '@nestjs/common';
import { type ApprovalOptions, Ctx, Tool, type ToolContext } from 'nestjs-tool-orchestrator';
import { BankService } from './bank.service.js';
import { ShopDatabase } from './database.js';
import { CardRefund, type OrderDetails, OrderRefund, type RefundDto } from './orders.dto.js';
import { MayRefundGuard, MOST_WITHOUT_APPROVAL } from './staff.guards.js';
import type { Staff } from './staff.service.js';

export const ORDER = 'id AS orderId, item, cents / 100.0 AS total, status';
const REFUNDED = '(SELECT total(cents) / 100 FROM refunds WHERE order_id = orders.id) AS refunded';
const REFUND = 'id AS refundId, order_id AS orderId, cents / 100.0 AS amount';
const DAY_MS = 24 * 60 * 60 * 1_000;

export const SUPERVISOR_APPROVAL: ApprovalOptions = {
  when: ({ amount }: RefundDto) => amount > MOST_WITHOUT_APPROVAL,
  by: ({ role }: Staff) => role === 'supervisor',
  preview: 'previewRefund',
  expiresMs: DAY_MS,
};

@Injectable()
export class RefundsService {
  constructor(
    private readonly db: ShopDatabase,
    private readonly bank: BankService,
  ) {}

  order(branch: string | undefined, orderId: string): OrderDetails {
    const order = this.db
      .of(branch)
      .get<OrderDetails>(`SELECT ${ORDER}, ${REFUNDED} FROM orders WHERE id = ?`, orderId);
    if (!order) throw new NotFoundException(`There is no order ${orderId}.`);
    return order;
  }

  /** What the refund would leave. It throws for one that is too large, so that no supervisor is asked about it. */
  previewRefund(
    { orderId, amount }: OrderRefund,
    { tenant }: Pick<ToolContext, 'tenant'>,
  ): { item: string; total: number; left: number } {
    const { item, total, refunded } = this.order(tenant, orderId);
    const centsLeft = Math.round((total - refunded) * 100);
    const cents = Math.round(amount * 100);
    if (cents > centsLeft)
      throw new ConflictException(`Only ${centsLeft / 100} yuan of ${orderId} can still be refunded.`);
    return { item, total, left: (centsLeft - cents) / 100 };
  }

  /** The key is what makes this write safe to repeat. */
  refund(branch: string | undefined, refund: OrderRefund, key: string): unknown {
    const earlier = this.db.of(branch).get(`SELECT ${REFUND} FROM refunds WHERE key = ?`, key);
    if (earlier) return earlier;

    this.previewRefund(refund, { tenant: branch });
    const sql = `INSERT INTO refunds (key, order_id, cents, reason) VALUES (?, ?, ?, ?) RETURNING ${REFUND}`;
    return this.db.of(branch).get(sql, key, refund.orderId, Math.round(refund.amount * 100), refund.reason ?? null);
  }

  @Tool({
    name: 'refund_to_card',
    description: "Refund an order to the customer's bank card, only if they ask for that",
    effect: 'idempotent-write',
    group: 'bank',
    approval: SUPERVISOR_APPROVAL,
    deferred: { expiresMs: DAY_MS },
    returns: CardRefund,
  })
  @UseGuards(MayRefundGuard)
  refundToCard(refund: OrderRefund, @Ctx() { tenant, idempotencyKey, token }: ToolContext): void {
    this.refund(tenant, refund, idempotencyKey);
    this.bank.transfer(token);
  }
}
