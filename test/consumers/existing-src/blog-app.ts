// A code-first GraphQL application as teams write them. Only the `@Tool()` lines and one import are the library's.
import {
  Controller,
  createParamDecorator,
  ForbiddenException,
  Injectable,
  Module,
  NotFoundException,
  Post,
  Req,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import * as gql from '@nestjs/graphql';
import { Args, Field, GqlExecutionContext, ID, Int, Mutation, ObjectType, Query, Resolver } from '@nestjs/graphql';
import { AuthGuard, PassportModule, PassportStrategy } from '@nestjs/passport';
import { Transform } from 'class-transformer';
import { IsOptional, Length, Max, Min } from 'class-validator';
import { OrchestratorModule, OrchestratorService, Tool } from 'nestjs-tool-orchestrator';
import { memoryStore } from 'nestjs-tool-orchestrator/testing';
import { ExtractJwt, Strategy } from 'passport-jwt';
import { callOf, SECRET } from './serve.js';

enum State {
  DRAFT = 0,
  LIVE = 1,
}
gql.registerEnumType(State, { name: 'State' });

@ObjectType()
class Author {
  @Field(() => ID) id!: string;
  @Field() role!: string;
  @gql.HideField() passwordHash!: string;
}

@ObjectType()
class Article {
  @Field(() => ID) id!: string;
  @Field() title!: string;
  @Field(() => State) state!: State;
  @Field() written!: Date;
  @gql.HideField() authorId!: string;
}

@ObjectType()
class Edge {
  @Field() cursor!: string;
  @Field(() => Article) node!: Article;
}

@ObjectType()
class Connection {
  @Field(() => Int) totalCount!: number;
  @Field(() => [Edge]) edges!: Edge[];
}

@gql.ArgsType()
class Page {
  @Field(() => Int, { defaultValue: 2 }) @Min(1) @Max(3) first!: number;
  @Field(() => State, { nullable: true }) @IsOptional() state?: State;
}

@gql.InputType()
class Draft {
  @Field() @Transform(({ value }) => value.trim()) @Length(1, 8) title!: string;
}

export const AUTHORS: Record<string, Author> = {
  a: { id: 'a', role: 'writer', passwordHash: 'hash-a' },
  b: { id: 'b', role: 'editor', passwordHash: 'hash-b' },
};

@Injectable()
class BlogStrategy extends PassportStrategy(Strategy, 'blog') {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: SECRET });
  }
  validate({ sub }) {
    return AUTHORS[sub];
  }
}

@Injectable()
export class GqlAuthGuard extends AuthGuard('blog') {
  getRequest(context) {
    return GqlExecutionContext.create(context).getContext().req;
  }
}

const Me = createParamDecorator((_data, context) => GqlExecutionContext.create(context).getContext().req.user);

@Injectable()
class EditorGuard {
  canActivate(context) {
    return GqlExecutionContext.create(context).getContext().req.user.role === 'editor';
  }
}

export class Articles {
  readonly all: Article[] = [];
}

@Resolver(() => Article)
@UseGuards(GqlAuthGuard)
class ArticlesResolver {
  constructor(private readonly stored: Articles) {}

  @Tool()
  @Query(() => Author)
  me(@Me() me: Author) {
    return me;
  }

  @Tool({ select: 'id title state author { id role } reviews' })
  @Query(() => Article)
  article(@Args('id', { type: () => ID }) id: string) {
    const found = this.stored.all.find((one) => one.id === id);
    if (!found) throw new NotFoundException('There is no such article.');
    return found;
  }

  @Tool({ select: 'totalCount edges { cursor node { title author { id } } }' })
  @Query(() => Connection)
  articles(@Args() { first, state }: Page) {
    const found = this.stored.all.filter((one) => one.state === (state ?? one.state));
    return { totalCount: found.length, edges: found.slice(-first).map((node) => ({ cursor: node.id, node })) };
  }

  @Tool()
  @Mutation(() => Article)
  write(@Args('draft') { title }: Draft, @Me() me: Author) {
    const id = String(this.stored.all.length + 1);
    this.stored.all.push({ id, title, state: State.DRAFT, written: new Date(0), authorId: me.id });
    return this.article(id);
  }

  @Tool({ approval: { when: ({ id }) => id === 'front-page' } })
  @Mutation(() => Article)
  @UseGuards(EditorGuard)
  publish(@Args('id', { type: () => ID }) id: string) {
    return Object.assign(this.article(id), { state: State.LIVE });
  }

  @gql.ResolveField(() => Author)
  author(@gql.Parent() { authorId }: Article) {
    return AUTHORS[authorId];
  }

  @gql.ResolveField(() => Int, { nullable: true })
  reviews(@gql.Parent() { title }: Article, @Me() me: Author) {
    if (me.role !== 'editor') throw new ForbiddenException();
    return title.length;
  }
}

@Controller('chat')
class ChatController {
  constructor(private readonly orchestrator: OrchestratorService) {}

  @Post()
  call(@Req() request) {
    return callOf(this.orchestrator, request.body.step, { request, user: { id: request.body.user } });
  }
}

export function blogApp(driver, options = {}, articles = new Articles()) {
  @Module({
    imports: [
      PassportModule.register({}),
      gql.GraphQLModule.forRoot({ driver, autoSchemaFile: true }),
      OrchestratorModule.forRoot({ store: memoryStore(), loadUser: (id) => AUTHORS[id], ...options }),
    ],
    controllers: [ChatController],
    providers: [
      BlogStrategy,
      ArticlesResolver,
      { provide: Articles, useValue: articles },
      { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) },
    ],
  })
  class BlogApp {}
  return BlogApp;
}
