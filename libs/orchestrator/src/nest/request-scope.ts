import { Injectable } from '@nestjs/common';
import { type ContextId, ContextIdFactory, DiscoveryService, ModuleRef, REQUEST } from '@nestjs/core';
import { REQUEST_CONTEXT_ID } from '../core/package-internals.js';
import type { Caller } from '../core/tool-context.js';
import { type CallRequest, over, requestlessFor } from './call-request.js';
import type { ProviderWrapper } from './tool-host.js';

/** Gives a call its request-scoped providers. */
@Injectable()
export class RequestScope {
  private readonly ofRuns = new WeakMap<Caller, ContextId>();
  private shareable?: ProviderWrapper[];

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly moduleRef: ModuleRef,
  ) {}

  /** A provider's tool has those of its run, which are those of the caller's own request, if there is one. */
  ofRun(caller: Caller, isDurable: boolean): ContextId {
    if (this.ofRuns.has(caller)) return this.ofRuns.get(caller)!;
    const { user } = caller;
    const given = caller.request ?? requestlessFor(caller);
    // The caller's object is not changed: it may be shared with runs of other users.
    const request = (given as CallRequest).user === user ? given : over(given, { user });
    const attached = attachedTo(request);
    const id =
      attached && request === given
        ? attached
        : this.register(request, attached ? { ...attached, ...ContextIdFactory.create() } : undefined, isDurable);
    this.ofRuns.set(caller, id);
    return id;
  }

  /**
   * A route's call has its own, which get its own view as `REQUEST`. But a provider that the caller's request already
   * has, and that does not inject it, is kept: middleware may have put the tenant there.
   */
  ofCall(request: CallRequest, { user, request: chat }: Caller, isDurable: boolean): ContextId {
    const id = (request[REQUEST_CONTEXT_ID] ??= this.register(request, undefined, isDurable));
    const chatId = chat && (chat as CallRequest).user === user && attachedTo(chat);
    if (!chatId) return id;
    this.shareable ??= this.discovery
      .getProviders()
      .filter(
        (one) =>
          !one.isDependencyTreeStatic() && !one.isTransient && !one.isDependencyTreeDurable() && !injectsRequest(one),
      );
    for (const provider of this.shareable) {
      const made = provider.getInstanceByContextId(chatId);
      if (made.isResolved) provider.setInstanceByContextId(id, made);
    }
    return id;
  }

  private register(request: object, given: ContextId | undefined, isDurable: boolean): ContextId {
    const id = given ?? ContextIdFactory.getByRequest(request);
    this.moduleRef.registerRequestByContextId(isDurable ? (id.payload ?? request) : request, id);
    return id;
  }
}

const attachedTo = (request: CallRequest): ContextId | undefined =>
  request[REQUEST_CONTEXT_ID] ?? request.raw?.[REQUEST_CONTEXT_ID];

function injectsRequest(provider: ProviderWrapper): boolean {
  const all = new Set([provider]);
  for (const one of all) {
    const properties = one.getPropertiesMetadata()?.map(({ wrapper }) => wrapper) ?? [];
    for (const dependency of [...(one.getCtorMetadata() ?? []), ...properties]) if (dependency) all.add(dependency);
  }
  return [...all].some(({ token }) => token === REQUEST);
}
