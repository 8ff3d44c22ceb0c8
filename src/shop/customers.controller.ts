import { randomUUID } from 'node:crypto';
import {
  Body,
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
import { CustomerRef, NotificationDto, PhoneQuery, Profile } from './customers.dto.js';
import { Branch } from './branches.js';
import { ShopDatabase } from './database.js';
import { SignInGuard } from './staff.guards.js';

@Controller('customers')
@ApiBasicAuth()
@UseGuards(SignInGuard)
export class CustomersController {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({ name: 'get_user_id', group: 'customers' })
  @Get()
  @ApiOperation({ summary: "Find a customer's id" })
  @ApiOkResponse({ type: CustomerRef })
  findCustomer(@Branch() branch: string, @Query() { phone }: PhoneQuery): CustomerRef {
    // People write 138 0013 8000, +86 138-0013-8000 or full-width digits.
    const digits = phone
      .normalize('NFKC')
      .replace(/\D/g, '')
      .replace(/^(?:00)?86(?=\d{11}$)/, '');
    const customer = this.db.of(branch).get<CustomerRef>('SELECT id AS userId FROM customers WHERE phone = ?', digits);
    if (!customer) throw new NotFoundException(`No customer has the phone number ${phone}.`);
    return customer;
  }

  @Tool({ name: 'get_profile', group: 'customers' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @Get(':userId')
  @ApiOperation({ summary: "Get a customer's name, city and membership tier" })
  @ApiOkResponse({ type: Profile })
  getProfile(@Branch() branch: string, @Param('userId', ParseIntPipe) userId: number): Profile {
    const profile = this.db.of(branch).get<Profile>('SELECT name, city, tier FROM customers WHERE id = ?', userId);
    if (!profile) throw new NotFoundException(`There is no customer ${userId}.`);
    return profile;
  }

  @Tool({ name: 'send_notification', group: 'customers' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @Post(':userId/notifications')
  @ApiOperation({ summary: 'Send a customer a text message' })
  notify(
    @Branch() branch: string,
    @Param('userId', ParseIntPipe) userId: number,
    @Body() { message }: NotificationDto,
  ): unknown {
    this.getProfile(branch, userId);
    const sql = 'INSERT INTO notifications (customer_id, message) VALUES (?, ?) RETURNING id AS notificationId';
    return this.db.of(branch).get(sql, userId, message);
  }

  @Tool({ name: 'send_coupon', effect: 'idempotent-write', group: 'payments' })
  @DependsOn('get_user_id', { userId: 'result.userId' })
  @Post(':userId/coupons')
  @ApiOperation({ summary: 'Give a customer a 20 yuan coupon' })
  sendCoupon(
    @Branch() branch: string,
    @Param('userId', ParseIntPipe) userId: number,
    @Headers('idempotency-key') key: string = randomUUID(),
  ): unknown {
    this.getProfile(branch, userId);
    this.db.of(branch).get('INSERT OR IGNORE INTO coupons (key, customer_id) VALUES (?, ?)', key, userId);
    return this.db.of(branch).get("SELECT 'SORRY-' || id AS coupon FROM coupons WHERE key = ?", key);
  }
}
