// An application as teams write them. Only the `@Tool()` lines, the chat controller and one import are the library's.
import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import {
  BadRequestException,
  Body,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  createParamDecorator,
  DefaultValuePipe,
  Delete,
  ForbiddenException,
  Get,
  Inject,
  Injectable,
  Module,
  Param,
  ParseArrayPipe,
  ParseBoolPipe,
  ParseEnumPipe,
  ParseIntPipe,
  Patch,
  Post,
  Query,
  Req,
  Scope,
  SetMetadata,
  UnprocessableEntityException,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, HttpAdapterHost, Reflector, REQUEST } from '@nestjs/core';
import { AuthGuard, PassportModule, PassportStrategy } from '@nestjs/passport';
import { ApiOperation, ApiPropertyOptional, PartialType } from '@nestjs/swagger';
import { Throttle, ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Exclude, plainToInstance, Transform, Type } from 'class-transformer';
import { IsBoolean, IsIn, IsInt, IsOptional, IsString, Length, Max, Min, ValidateNested } from 'class-validator';
import { ClsModule, ClsService } from 'nestjs-cls';
import { OrchestratorModule, OrchestratorService, Tool } from 'nestjs-tool-orchestrator';
import { ExtractJwt, Strategy } from 'passport-jwt';
import { Column, DataSource, Entity, EntityNotFoundError, In, PrimaryGeneratedColumn } from 'typeorm';
import { callOf, headersOf, SECRET } from './serve.js';

export const USERS = {
  a: { userId: 'a', tenant: 'north', role: 'member' },
  b: { userId: 'b', tenant: 'north', role: 'admin' },
  c: { userId: 'c', tenant: 'south', role: 'admin' },
};

@Entity()
class Note {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') owner!: string;
  @Column('text') tenant!: string;
  @Column('text') title!: string;
  @Column('int') cents!: number;
  @Column('text', { nullable: true }) label!: string | null;
  @Column('text', { default: 'hidden' }) @Exclude() secret!: string;
}

class CreateNote {
  @Transform(({ value }) => value.trim()) @Length(1, 8) title!: string;
  @Transform(({ value }) => value * 100) @IsInt() @Min(0) cents!: number;
  @IsOptional() @IsString() label?: string | null;
}
class UpdateNote extends PartialType(CreateNote) {}

class Filter {
  @IsIn(['a', 'b', 'c']) owner!: string;
}

class ListNotes {
  @ApiPropertyOptional() @Type(() => Number) @IsInt() @Min(1) @Max(5) limit: number = 3;
  @IsOptional() @Transform(({ value }) => value === 'true') @IsBoolean() newestFirst?: boolean;
  @IsOptional() @Transform(({ value }) => value.split(',')) @Length(1, 8, { each: true }) titles?: string[];
  @IsOptional()
  @Transform(({ value }) => plainToInstance(Filter, JSON.parse(value)))
  @ValidateNested()
  @Type(() => Filter)
  filter?: Filter;
}

@Injectable()
class JwtStrategy extends PassportStrategy(Strategy) {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: SECRET });
  }
  validate({ sub }) {
    return USERS[sub];
  }
}

@Injectable()
class RolesGuard {
  constructor(
    private readonly reflector: Reflector,
    private readonly cls: ClsService,
  ) {}
  canActivate(context) {
    if (context.getType() !== 'http') return true;
    const { user } = context.switchToHttp().getRequest();
    this.cls.set('tenant', user.tenant);
    return (this.reflector.get('role', context.getHandler()) ?? user.role) === user.role;
  }
}

@Injectable()
class OwnerGuard {
  constructor(private readonly data: DataSource) {}
  async canActivate(context) {
    const { params, body, query, user } = context.switchToHttp().getRequest();
    const note = await this.data.manager.findOneByOrFail(Note, { id: Number(params.id ?? body?.id ?? query.id) });
    return note.owner === user.userId;
  }
}

@Catch(EntityNotFoundError)
class NotFoundFilter {
  constructor(private readonly adapterHost: HttpAdapterHost) {}
  catch(_error, host) {
    this.adapterHost.httpAdapter.reply(host.switchToHttp().getResponse(), { message: 'There is no such note.' }, 404);
  }
}

const Me = createParamDecorator((_data, context) => context.switchToHttp().getRequest().user);

/** What the methods were given, in order. */
@Injectable()
export class Received {
  readonly all: unknown[] = [];
}

@Controller('notes')
class NotesController {
  constructor(
    private readonly data: DataSource,
    private readonly cls: ClsService,
    private readonly received: Received,
  ) {}

  @Tool()
  @ApiOperation({ summary: 'List notes' })
  @Get()
  list(@Query() query: ListNotes) {
    this.received.all.push(query);
    const { limit, newestFirst, titles, filter } = query;
    const where = {
      tenant: this.cls.get('tenant'),
      ...(titles && { title: In(titles) }),
      ...(filter && { owner: filter.owner }),
    };
    return this.data.manager.find(Note, { where, take: limit, order: { id: newestFirst ? 'DESC' : 'ASC' } });
  }

  @Tool()
  @Get(':id')
  one(@Param('id', ParseIntPipe) id: number) {
    this.received.all.push(id);
    return this.data.manager.findOneByOrFail(Note, { id, tenant: this.cls.get('tenant') });
  }

  @Tool()
  @Post()
  async create(@Body() body: CreateNote, @Me() me) {
    this.received.all.push(body, me);
    if (body.title === 'taken') throw new UnprocessableEntityException({ errors: { title: 'alreadyExists' } });
    return this.data.manager.save(
      this.data.manager.create(Note, { ...(body as object), owner: me.userId, tenant: me.tenant }),
    );
  }

  @Tool()
  @Patch(':id')
  @UseGuards(OwnerGuard)
  async update(@Param('id') id: number, @Body() body: UpdateNote) {
    this.received.all.push(id, body);
    return this.data.manager.save(this.data.manager.merge(Note, await this.one(id), body));
  }

  @Tool()
  @Delete(':id')
  @UseGuards(OwnerGuard)
  @SetMetadata('role', 'admin')
  async remove(@Param('id', ParseIntPipe) id: number) {
    this.received.all.push(id);
    await this.data.manager.delete(Note, id);
  }
}

enum Unit {
  Kg = 'kg',
  Jin = '斤',
}

@Controller({ path: 'shelves/:shelf', scope: Scope.REQUEST })
class ShelvesController {
  constructor(
    @Inject(REQUEST) private readonly request,
    private readonly received: Received,
  ) {}

  @Tool()
  @Get('weight')
  @UseInterceptors(CacheInterceptor)
  weigh(
    @Query('unit', new ParseEnumPipe(Unit)) unit: string,
    @Query('boxes', new ParseArrayPipe({ items: Number, optional: true })) boxes: number[],
    @Query('gross', new DefaultValuePipe(true), ParseBoolPipe) gross: boolean,
  ) {
    const { params, query, method, user } = this.request;
    this.received.all.push(unit, boxes, gross, params.shelf, query.unit, method, user);
    return { shelf: params.shelf, unit, boxes, gross };
  }

  @Tool()
  @Post('ring')
  @UseGuards(ThrottlerGuard)
  @Throttle({ default: { limit: 5, ttl: 3_600_000 } })
  ring(@Body('times', ParseIntPipe) times: number) {
    if (times < 0) throw new BadRequestException(['times is negative']);
    return { times };
  }
}

@Controller('chat')
class ChatController {
  constructor(private readonly orchestrator: OrchestratorService) {}

  @Post()
  call(@Req() request) {
    return callOf(this.orchestrator, request.body.step, { request });
  }
}

@Injectable()
class ShelfLock {
  use(request, _response, next) {
    if (request.originalUrl.includes('/locked/')) throw new ForbiddenException('That shelf is locked.');
    next();
  }
}

export function notesApp(signsIn: boolean) {
  const JwtGuard = AuthGuard('jwt');
  @Module({
    imports: [
      PassportModule.register({}),
      CacheModule.register({ ttl: 3_600_000 }),
      ThrottlerModule.forRoot([{ limit: 1_000, ttl: 1_000 }]),
      ClsModule.forRoot({ global: true, middleware: { mount: true } }),
      TypeOrmModule.forRoot({ type: 'sqljs', entities: [Note], synchronize: true }),
      OrchestratorModule.forRoot(signsIn ? { signIn: (user) => headersOf(user.userId) } : { signInGuards: [JwtGuard] }),
    ],
    controllers: [NotesController, ShelvesController, ChatController],
    providers: [
      JwtStrategy,
      Received,
      { provide: APP_GUARD, useClass: JwtGuard },
      { provide: APP_GUARD, useClass: RolesGuard },
      {
        provide: APP_PIPE,
        useValue: new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }),
      },
      { provide: APP_INTERCEPTOR, useClass: ClassSerializerInterceptor },
      { provide: APP_FILTER, useClass: NotFoundFilter },
    ],
  })
  class NotesApp {
    configure(consumer) {
      consumer.apply(ShelfLock).exclude('shelves/:shelf/ring').forRoutes(ShelvesController);
    }
  }
  return NotesApp;
}
