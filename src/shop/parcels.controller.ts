import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, NotFoundException, Param, UseGuards } from '@nestjs/common';
import { ApiBasicAuth, ApiOkResponse, ApiOperation, ApiProperty } from '@nestjs/swagger';
import { Ctx, Resilient, Tool, type ToolContext } from 'nestjs-tool-orchestrator';
import { Branch } from './branches.js';
import { ShopDatabase } from './database.js';
import { OrderRef } from './orders.dto.js';
import { SignInGuard } from './staff.guards.js';

// Stands in for the round trip to a carrier.
const CARRIER_DELAY_MS = 200;

export class Tracking {
  @ApiProperty() orderId!: string;
  @ApiProperty({ enum: ['not shipped', 'in transit', 'out for delivery', 'delivered', 'lost'] }) status!: string;
  @ApiProperty() place!: string;
}

@Controller('orders/:orderId/parcel')
@ApiBasicAuth()
@UseGuards(SignInGuard)
export class ParcelsController {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({ name: 'track_parcel', group: 'orders' })
  @Resilient({ timeoutMs: 2_000, concurrency: { limit: 5, name: 'carrier' } })
  @Get()
  @ApiOperation({ summary: "Find where an order's parcel is" })
  @ApiOkResponse({ type: Tracking })
  async track(@Branch() branch: string, @Param() { orderId }: OrderRef, @Ctx() call?: ToolContext): Promise<Tracking> {
    await sleep(CARRIER_DELAY_MS, undefined, { signal: call?.signal });
    const tracking = this.db.of(branch).get<Tracking>(
      `SELECT id AS orderId, ifnull(parcels.status, 'not shipped') AS status, ifnull(place, 'warehouse') AS place
       FROM orders LEFT JOIN parcels ON number = parcel WHERE id = ?`,
      orderId,
    );
    if (!tracking) throw new NotFoundException(`There is no order ${orderId}.`);
    return tracking;
  }
}
