import { AsyncResource } from 'node:async_hooks';
import type { Server } from 'node:http';
import { type ArgumentsHost, type ExecutionContext, HttpException } from '@nestjs/common';
import type { HandledCall, MethodEntry } from '../../tools/tool.js';
import { watchArguments } from '../judged-arguments.js';
import type { Credentials } from '../sign-in.js';
import type { Answer, Composed, Target } from './target.js';
import { Connection, type RawRequest } from './transport.js';

/** Precondition Required: the call was let in, and then had to wait or was not made. */
const NOT_NOW = 428;

const exchanges = new WeakMap<object, Exchange>();

export const isGraphql = (context: ArgumentsHost): boolean => context.getType<string>() === 'graphql';

export const requestIn = (context: ArgumentsHost): any =>
  isGraphql(context) ? context.getArgByIndex(2)?.req : context.getArgByIndex(0);

function argumentsIn(context: ArgumentsHost): unknown[] {
  const { params, query, body } = requestIn(context);
  return isGraphql(context) ? [context.getArgByIndex(1)] : [params, query, body];
}

/** `undefined` for an ordinary request, and for what is no request. */
export function exchangeOf(context: ArgumentsHost): Exchange | undefined {
  return isGraphql(context) || context.getType() === 'http' ? exchanges.get(requestIn(context)?.socket) : undefined;
}

/** What all the requests of one call have in common. */
export interface Dispatch {
  call: HandledCall;
  target: Target;
  credentials: Credentials;
}

/** One request of a call, and what the hooks have seen of it. */
export class Exchange {
  readonly answer: Promise<Answer>;
  /** Gives the async context that the guards have left, or nothing if the request is answered before its last guard. */
  readonly admitted: Promise<AsyncResource | undefined>;
  /** It got past the middleware, to the first guard. */
  hasArrived = false;
  /** The router gave it to another handler. */
  isMisrouted = false;
  /** Set at the last guard. */
  context?: ExecutionContext;
  /** Throws if an interceptor has changed what an approval judged. */
  checkArguments?: () => void;
  /** Set once it may go on to the method. */
  entry?: MethodEntry;
  /** What a pipe or the method threw, before any interceptor could change it. */
  thrown?: { error: unknown };
  /** What the method returned, and the response's status at that moment. */
  returned?: { value: unknown; status?: number };

  private readonly connection: Connection;
  private readonly admission = Promise.withResolvers<AsyncResource | undefined>();
  private held?: PromiseWithResolvers<boolean>;
  private isOver = false;

  constructor(
    readonly dispatch: Dispatch,
    readonly composed: Composed,
    server: Server,
    request: RawRequest,
  ) {
    this.connection = new Connection(server, request);
    exchanges.set(this.connection.socket, this);
    this.admitted = this.admission.promise;
    this.answer = this.connection.response.then((response) => dispatch.target.read(response, this));
    const end = (): void => {
      // Middleware may answer a request that is held, as after a time limit of its own.
      [this.isOver, this.held] = [true, undefined];
      this.admission.resolve(undefined);
    };
    this.answer.then(end, end);
  }

  get isHeld(): boolean {
    return this.held !== undefined;
  }

  /** The last guard's answer, which waits until the call may run. */
  hold(context: ExecutionContext): boolean | Promise<boolean> {
    if (this.isOver) return false;
    this.context = context;
    this.checkArguments = watchArguments(this.dispatch.call, () => argumentsIn(context));
    if (this.entry) return true;
    this.admission.resolve(new AsyncResource('orchestrator-guards'));
    return (this.held = Promise.withResolvers()).promise;
  }

  proceed(entry: MethodEntry): void {
    this.entry = entry;
    entry.onAbandon = () => this.connection.hangUp();
    this.takeHeld()?.resolve(true);
  }

  /** Has the application's exception filters answer a request that is held. */
  refuse(error: unknown): void {
    this.takeHeld()?.reject(error);
  }

  /** Ends a request that has not been let through to its method. */
  close(): void {
    if (this.entry || this.isOver) return;
    this.isOver = true;
    const held = this.takeHeld();
    if (!held) this.connection.hangUp();
    // A GraphQL server must finish its operation. For a route, throwing would make a filter log an error.
    else if (isGraphql(this.context!)) held.reject(new HttpException('The tool call has not been run.', NOT_NOW));
    else this.connection.endWith(NOT_NOW);
  }

  private takeHeld(): PromiseWithResolvers<boolean> | undefined {
    const { held } = this;
    this.held = undefined;
    return held;
  }
}
