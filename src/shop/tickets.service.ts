import { Injectable, NotFoundException } from '@nestjs/common';
import { Arg, Ctx, Tool, type ToolContext } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';

@Injectable()
export class TicketsService {
  constructor(private readonly db: ShopDatabase) {}

  /** Anyone can write a ticket's body. The shop itself has linked it to an order. */
  @Tool({
    name: 'read_ticket',
    description: "Read a customer's ticket, such as T-1",
    effect: 'read',
    group: 'tickets',
    vouches: { orderId: 'result.orderId' },
    private: ['result.address'],
  })
  read(@Arg('ticketId') ticketId: string, @Ctx() { tenant }: ToolContext): unknown {
    const ticket = this.db
      .of(tenant)
      .get('SELECT order_id AS orderId, address, body FROM tickets WHERE id = ?', ticketId);
    if (!ticket) throw new NotFoundException(`There is no ticket ${ticketId}.`);
    return ticket;
  }
}
