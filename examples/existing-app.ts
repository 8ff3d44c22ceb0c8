// An application with JWT sign-in, roles, tenants, TypeORM and transactions, whose two routes are tools.
// Only the `@Tool()` lines and `OrchestratorModule` were added for the assistant.
import { BadRequestException, Body, Catch, Controller, Get, Injectable, Module, Param, Post } from '@nestjs/common';
import { ParseIntPipe, SetMetadata, UseGuards, UseInterceptors, ValidationPipe } from '@nestjs/common';
import type { ArgumentsHost, CallHandler, ExecutionContext } from '@nestjs/common';
import { APP_FILTER, APP_PIPE, Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { AuthGuard, PassportModule, PassportStrategy } from '@nestjs/passport';
import { ApiOperation, ApiProperty } from '@nestjs/swagger';
import { TypeOrmModule } from '@nestjs/typeorm';
import { IsNumber, IsPositive } from 'class-validator';
import { ClsModule, ClsService } from 'nestjs-cls';
import { OrchestratorModule, Tool } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { ExtractJwt, Strategy } from 'passport-jwt';
import { lastValueFrom, type Observable, of } from 'rxjs';
import {
  BaseEntity,
  Column,
  DataSource,
  Entity,
  type EntityManager,
  EntityNotFoundError,
  PrimaryColumn,
} from 'typeorm';

@Entity()
export class User extends BaseEntity {
  @PrimaryColumn() id!: string;
  @Column() role!: string;
  @Column() tenantId!: number;
}

@Entity()
export class Invoice {
  @PrimaryColumn() id!: number;
  @Column() tenantId!: number;
  @Column('real') amount!: number;
  @Column('real', { default: 0 }) refunded!: number;
}

@Injectable()
class JwtStrategy extends PassportStrategy(Strategy) {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: process.env.JWT_SECRET! });
  }
  validate({ sub }: { sub: string }): Promise<User | null> {
    return User.findOneBy({ id: sub });
  }
}

@Injectable()
class JwtGuard extends AuthGuard('jwt') {}

@Injectable()
class TenantAndRoleGuard {
  constructor(
    private readonly reflector: Reflector,
    private readonly cls: ClsService,
  ) {}
  canActivate(context: ExecutionContext): boolean {
    const { user } = context.switchToHttp().getRequest();
    this.cls.set('tenantId', user.tenantId);
    return this.reflector.get<string[]>('roles', context.getHandler())?.includes(user.role) ?? true;
  }
}

@Injectable()
class InTransaction {
  constructor(
    private readonly data: DataSource,
    private readonly cls: ClsService,
  ) {}
  async intercept(_context: ExecutionContext, next: CallHandler): Promise<Observable<unknown>> {
    const work = (manager: EntityManager): Promise<unknown> => {
      this.cls.set('manager', manager);
      return lastValueFrom(next.handle());
    };
    return of(await this.data.transaction(work));
  }
}

@Catch(EntityNotFoundError)
class NotFoundFilter {
  catch(_error: unknown, host: ArgumentsHost): void {
    host.switchToHttp().getResponse().status(404).send({ message: 'There is no such record.' });
  }
}

class RefundDto {
  @ApiProperty({ description: 'In yuan' }) @IsNumber({ maxDecimalPlaces: 2 }) @IsPositive() amount!: number;
}

@Injectable()
class Invoices {
  constructor(
    private readonly data: DataSource,
    private readonly cls: ClsService,
  ) {}

  get(id: number, manager = this.data.manager): Promise<Invoice> {
    return manager.findOneByOrFail(Invoice, { id, tenantId: this.cls.get('tenantId') });
  }

  async refund(id: number, amount: number): Promise<Invoice> {
    const manager: EntityManager = this.cls.get('manager');
    await manager.increment(Invoice, { id, tenantId: this.cls.get('tenantId') }, 'refunded', amount);
    const invoice = await this.get(id, manager);
    if (invoice.refunded > invoice.amount) throw new BadRequestException('That is more than was paid.');
    return invoice;
  }
}

const REFUNDERS = ['clerk', 'manager'];

@Controller('invoices')
@UseGuards(JwtGuard, TenantAndRoleGuard)
class InvoicesController {
  constructor(private readonly invoices: Invoices) {}

  @Tool()
  @Get(':id')
  @ApiOperation({ summary: 'Get an invoice' })
  getInvoice(@Param('id', ParseIntPipe) id: number): Promise<Invoice> {
    return this.invoices.get(id);
  }

  @Tool({
    approval: { when: ({ amount }) => amount > 500, by: ({ role }) => role === 'manager' },
    available: ({ role }) => REFUNDERS.includes(role), // others are not even offered it
  })
  @Post(':id/refunds')
  @SetMetadata('roles', REFUNDERS)
  @UseInterceptors(InTransaction)
  refund(@Param('id', ParseIntPipe) id: number, @Body() { amount }: RefundDto): Promise<Invoice> {
    return this.invoices.refund(id, amount);
  }
}

const jwt = new JwtService({ secret: process.env.JWT_SECRET, signOptions: { expiresIn: '1h' } });

@Module({
  imports: [
    PassportModule,
    ClsModule.forRoot({ global: true, middleware: { mount: true } }),
    TypeOrmModule.forRoot({ type: 'sqljs', entities: [User, Invoice], synchronize: true }),
    OrchestratorModule.forRoot({
      model: { name: 'deepseek-flash', baseURL: 'https://api.deepseek.com/v1', apiKey: process.env.MODEL_API_KEY },
      store: sqliteStore('runs.sqlite'),
      loadUser: (id) => User.findOneBy({ id }),
      signIn: (user) => ({ authorization: `Bearer ${jwt.sign({ sub: user.id })}` }),
      http: { guards: [JwtGuard] },
    }),
  ],
  controllers: [InvoicesController],
  providers: [
    Invoices,
    JwtStrategy,
    { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true, whitelist: true }) },
    { provide: APP_FILTER, useClass: NotFoundFilter },
  ],
})
export class AppModule {}
