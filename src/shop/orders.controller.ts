import { randomUUID } from 'node:crypto';
import { Body, Controller, Get, Headers, Param, ParseIntPipe, Post, Query, UseGuards } from '@nestjs/common';
import { ApiBasicAuth, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { DependsOn, Tool, type ToolContext } from 'nestjs-tool-orchestrator';
import { Branch } from './branches.js';
import { ShopDatabase } from './database.js';
import { Order, OrderDetails, OrderRef, type OrderRefund, RefundDto } from './orders.dto.js';
import { ORDER, RefundsService, SUPERVISOR_APPROVAL } from './refunds.service.js';
import { MayRefundGuard, SignInGuard } from './staff.guards.js';

@Controller('orders')
@ApiBasicAuth()
@UseGuards(SignInGuard)
export class OrdersController {
  constructor(
    private readonly db: ShopDatabase,
    private readonly refunds: RefundsService,
  ) {}

  @Tool({ name: 'get_orders', group: 'orders' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @Get()
  @ApiOperation({ summary: "List a customer's orders" })
  @ApiOkResponse({ type: [Order] })
  listOrders(@Branch() branch: string, @Query('userId', ParseIntPipe) userId: number): Order[] {
    return this.db.of(branch).all<Order>(`SELECT ${ORDER} FROM orders WHERE customer_id = ? ORDER BY id`, userId);
  }

  @Tool({ name: 'get_order', group: 'orders' })
  @Get(':orderId')
  @ApiOperation({ summary: 'Get one order by its id' })
  @ApiOkResponse({ type: OrderDetails })
  getOrder(@Branch() branch: string, @Param() { orderId }: OrderRef): OrderDetails {
    return this.refunds.order(branch, orderId);
  }

  @Tool({
    name: 'refund_order',
    effect: 'idempotent-write',
    group: 'payments',
    approval: SUPERVISOR_APPROVAL,
    content: ['reason'],
  })
  @Post(':orderId/refunds')
  @ApiOperation({ summary: 'Refund an order' })
  @UseGuards(MayRefundGuard)
  refund(
    @Branch() branch: string,
    @Param() { orderId }: OrderRef,
    @Body() { amount, reason }: RefundDto,
    @Headers('idempotency-key') key: string = randomUUID(),
  ): unknown {
    // A tool call brings its own key.
    return this.refunds.refund(branch, { orderId, amount, reason }, key);
  }

  previewRefund(refund: OrderRefund, call: ToolContext): unknown {
    return this.refunds.previewRefund(refund, call);
  }
}
