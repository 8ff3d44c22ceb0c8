import { Injectable } from '@nestjs/common';
import { type ContextId, ContextIdFactory, DiscoveryService, ModuleRef, REQUEST } from '@nestjs/core';
import type { Caller } from '../../types/tool-context.js';
import { REQUEST_CONTEXT_ID } from '../../util/package-internals.js';
import type { SignedCall } from '../get-tool-call.js';
import { instanceIn, type ProviderWrapper, type ToolHost } from '../tool-host.js';
import { blankRequestFor, type CallRequest, viewOver } from './call-request.js';

export interface ScopedHost {
  instance: object;
  contextId: ContextId;
}

/** Gives the call of a provider's tool its request-scoped providers. */
@Injectable()
export class RequestScope {
  private readonly ofRuns = new WeakMap<Caller, ContextId>();
  private shareable?: ProviderWrapper[];

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly moduleRef: ModuleRef,
  ) {}

  /** The provider is made once a run. An enhancer that injects `REQUEST` is made for each call, and gets its view. */
  async resolve({ wrapper }: ToolHost, request: CallRequest, signed: SignedCall): Promise<ScopedHost> {
    const isDurable = wrapper.isDependencyTreeDurable();
    const resolveIn = async (contextId: ContextId): Promise<ScopedHost> => ({
      contextId,
      instance: await instanceIn(wrapper, contextId),
    });
    const ofRun = await resolveIn(this.ofRun(signed, isDurable));
    if (!wrapper.getEnhancersMetadata()?.some(injectsRequest)) return ofRun;
    return resolveIn(this.ofCall(request, ofRun.contextId, isDurable, wrapper));
  }

  /** That of the caller's own request, if there is one. */
  private ofRun({ call: { caller }, credentials }: SignedCall, isDurable: boolean): ContextId {
    if (this.ofRuns.has(caller)) return this.ofRuns.get(caller)!;
    const { user } = caller;
    const given = caller.request ?? blankRequestFor(caller, credentials.headers);
    // The caller's object is not changed: it may be shared with runs of other users.
    const request = (given as CallRequest).user === user ? given : viewOver(given, { user });
    const attached = attachedTo(request);
    const id =
      attached && request === given
        ? attached
        : this.register(request, attached ? { ...attached, ...ContextIdFactory.create() } : undefined, isDurable);
    this.ofRuns.set(caller, id);
    return id;
  }

  /** It keeps what the `outer` context has already made without `REQUEST`: middleware may have put the tenant there. */
  private ofCall(request: CallRequest, outer: ContextId, isDurable: boolean, kept: ProviderWrapper): ContextId {
    // The view inherits the chat request's context.
    for (const one of [request, request.raw ?? {}])
      Object.defineProperty(one, REQUEST_CONTEXT_ID, { value: undefined, writable: true });
    const id = (request[REQUEST_CONTEXT_ID] = this.register(request, undefined, isDurable));
    this.shareable ??= this.discovery
      .getProviders()
      .filter(
        (one) =>
          !one.isDependencyTreeStatic() && !one.isTransient && !one.isDependencyTreeDurable() && !injectsRequest(one),
      );
    for (const provider of [...this.shareable, kept]) {
      const made = provider.getInstanceByContextId(outer);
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
