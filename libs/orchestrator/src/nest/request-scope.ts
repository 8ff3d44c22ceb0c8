import { type ContextId, ContextIdFactory, type ModuleRef } from '@nestjs/core';
import type { Caller } from '../core/tool-context.js';

/** What Nest's enhancers and request-scoped providers see of one run's caller. */
export class RequestScope {
  private static readonly scopes = new WeakMap<Caller, RequestScope>();

  readonly request: object;
  /** The real response belongs to the run, and may be streaming already, so what enhancers set on this one is dropped. */
  readonly response: object;
  private readonly isOwnRequest: boolean;
  private id?: ContextId;

  private constructor({ user, request }: Caller) {
    this.isOwnRequest = request !== undefined && (request as { user?: unknown }).user === user;
    // The caller's object is not changed: it may be shared with runs of other users.
    this.request = this.isOwnRequest
      ? request!
      : request
        ? Object.create(request, { user: { value: user, writable: true, enumerable: true } })
        : { headers: {}, user };
    const ignore = (): object => this.response;
    const setters = { header: ignore, setHeader: ignore, set: ignore, status: ignore, on: ignore, once: ignore };
    this.response = { statusCode: 200, locals: {}, getHeader: () => undefined, ...setters };
  }

  static of(caller: Caller): RequestScope {
    if (!this.scopes.has(caller)) this.scopes.set(caller, new RequestScope(caller));
    return this.scopes.get(caller)!;
  }

  /** Shares the request-scoped providers that the caller's own request already has. */
  contextId(moduleRef: ModuleRef, isDurable: boolean): ContextId {
    if (this.id) return this.id;
    const found = ContextIdFactory.getByRequest(this.request);
    const isAttached = found === ContextIdFactory.getByRequest(this.request);
    if (isAttached && this.isOwnRequest) return (this.id = found);

    this.id = isAttached ? { ...found, ...ContextIdFactory.create() } : found;
    moduleRef.registerRequestByContextId(isDurable ? (this.id.payload ?? this.request) : this.request, this.id);
    return this.id;
  }
}
