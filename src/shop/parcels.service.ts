import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { IsIn, IsString } from 'class-validator';
import { Ctx, Resilient, Tool, type ToolContext, ToolError } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';
import { OrderRef } from './orders.dto.js';

// Stands in for the round trip to a carrier.
const CARRIER_DELAY_MS = 200;

export class Tracking {
  @IsString() orderId!: string;
  @IsIn(['not shipped', 'in transit', 'out for delivery', 'delivered', 'lost']) status!: string;
  @IsString() place!: string;
}

@Injectable()
export class ParcelsService {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({
    name: 'track_parcel',
    description: "Find where an order's parcel is",
    effect: 'read',
    returns: Tracking,
    group: 'orders',
  })
  @Resilient({ timeoutMs: 2_000, concurrency: { limit: 5, name: 'carrier' } })
  async track({ orderId }: OrderRef, @Ctx() { signal }: ToolContext): Promise<Tracking> {
    await sleep(CARRIER_DELAY_MS, undefined, { signal });
    const tracking = this.db.get<Tracking>(
      `SELECT id AS orderId, ifnull(parcels.status, 'not shipped') AS status, ifnull(place, 'warehouse') AS place
       FROM orders LEFT JOIN parcels ON number = parcel WHERE id = ?`,
      orderId,
    );
    if (!tracking) throw new ToolError(`There is no order ${orderId}.`);
    return tracking;
  }
}
