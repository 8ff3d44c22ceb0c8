import { randomUUID } from 'node:crypto';
import {
  Body,
  ConflictException,
  Controller,
  Get,
  Headers,
  NotFoundException,
  Param,
  ParseIntPipe,
  Post,
  Query,
  UseGuards,
} from '@nestjs/common';
import { ApiBasicAuth, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { DependsOn, Tool } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';
import { Order, OrderDetails, OrderRef, RefundDto } from './orders.dto.js';
import { MayRefundGuard, MOST_WITHOUT_APPROVAL, SignInGuard } from './staff.guards.js';
import type { Staff } from './staff.service.js';

const ORDER = 'id AS orderId, item, cents / 100.0 AS total, status';
const REFUNDED = '(SELECT total(cents) / 100 FROM refunds WHERE order_id = orders.id) AS refunded';
const REFUND = 'id AS refundId, order_id AS orderId, cents / 100.0 AS amount';

@Controller('orders')
@ApiBasicAuth()
@UseGuards(SignInGuard)
export class OrdersController {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({ name: 'get_orders', group: 'orders' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @Get()
  @ApiOperation({ summary: "List a customer's orders" })
  @ApiOkResponse({ type: [Order] })
  listOrders(@Query('userId', ParseIntPipe) userId: number): Order[] {
    return this.db.all<Order>(`SELECT ${ORDER} FROM orders WHERE customer_id = ? ORDER BY id`, userId);
  }

  @Tool({ name: 'get_order', group: 'orders' })
  @Get(':orderId')
  @ApiOperation({ summary: 'Get one order by its id' })
  @ApiOkResponse({ type: OrderDetails })
  getOrder(@Param() { orderId }: OrderRef): OrderDetails {
    const order = this.db.get<OrderDetails>(`SELECT ${ORDER}, ${REFUNDED} FROM orders WHERE id = ?`, orderId);
    if (!order) throw new NotFoundException(`There is no order ${orderId}.`);
    return order;
  }

  @Tool({
    name: 'refund_order',
    effect: 'idempotent-write',
    group: 'payments',
    approval: {
      when: ({ amount }: RefundDto) => amount > MOST_WITHOUT_APPROVAL,
      by: ({ role }: Staff) => role === 'supervisor',
      expiresMs: 24 * 60 * 60 * 1_000,
    },
  })
  @Post(':orderId/refunds')
  @ApiOperation({ summary: 'Refund an order' })
  @UseGuards(MayRefundGuard)
  refund(
    @Param() { orderId }: OrderRef,
    @Body() { amount, reason }: RefundDto,
    @Headers('idempotency-key') key: string = randomUUID(),
  ): unknown {
    // The key is what makes this write safe to repeat. A tool call brings its own.
    const earlier = this.db.get(`SELECT ${REFUND} FROM refunds WHERE key = ?`, key);
    if (earlier) return earlier;

    const { total, refunded } = this.getOrder({ orderId });
    const cents = Math.round(amount * 100);
    const centsLeft = Math.round((total - refunded) * 100);
    if (cents > centsLeft)
      throw new ConflictException(`Only ${centsLeft / 100} yuan of ${orderId} can still be refunded.`);
    const sql = `INSERT INTO refunds (key, order_id, cents, reason) VALUES (?, ?, ?, ?) RETURNING ${REFUND}`;
    return this.db.get(sql, key, orderId, cents, reason ?? null);
  }
}
