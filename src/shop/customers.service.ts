import { Injectable } from '@nestjs/common';
import { IsInt, IsString } from 'class-validator';
import { Arg, Ctx, DependsOn, Tool, type ToolContext, ToolError } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';

export class CustomerRef {
  @IsInt() userId!: number;
}

export class Profile {
  @IsString() name!: string;
  @IsString() city!: string;
  @IsString() tier!: string;
}

@Injectable()
export class CustomersService {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({
    name: 'get_user_id',
    description: "Find a customer's id",
    effect: 'read',
    returns: CustomerRef,
    group: 'customers',
  })
  findCustomer(@Arg('phone', { description: "The customer's phone number" }) phone: string): CustomerRef {
    // People write 138 0013 8000, +86 138-0013-8000 or full-width digits.
    const digits = phone
      .normalize('NFKC')
      .replace(/\D/g, '')
      .replace(/^(?:00)?86(?=\d{11}$)/, '');
    const customer = this.db.get<CustomerRef>('SELECT id AS userId FROM customers WHERE phone = ?', digits);
    if (!customer) throw new ToolError(`No customer has the phone number ${phone}.`);
    return customer;
  }

  @Tool({
    name: 'get_profile',
    description: "Get a customer's name, city and membership tier",
    effect: 'read',
    returns: Profile,
    group: 'customers',
  })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  getProfile(@Arg('userId') userId: number): Profile | undefined {
    return this.db.get<Profile>('SELECT name, city, tier FROM customers WHERE id = ?', userId);
  }

  @Tool({
    name: 'send_notification',
    description: 'Send a customer a text message',
    effect: 'write',
    group: 'customers',
  })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  notify(@Arg('userId') userId: number, @Arg('message', { minLength: 1, maxLength: 500 }) message: string): unknown {
    const sql = 'INSERT INTO notifications (customer_id, message) VALUES (?, ?) RETURNING id AS notificationId';
    return this.db.get(sql, userId, message);
  }

  @Tool({
    name: 'send_coupon',
    description: 'Give a customer a 20 yuan coupon',
    effect: 'idempotent-write',
    group: 'payments',
  })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  sendCoupon(@Arg('userId') userId: number, @Ctx() { idempotencyKey }: ToolContext): unknown {
    this.db.get('INSERT OR IGNORE INTO coupons (key, customer_id) VALUES (?, ?)', idempotencyKey, userId);
    return this.db.get("SELECT 'SORRY-' || id AS coupon FROM coupons WHERE key = ?", idempotencyKey);
  }
}
