import { AsyncResource } from 'node:async_hooks';
import type { PipeTransform } from '@nestjs/common';
import type { ContextId, ExternalContextCreator, ParamsFactory } from '@nestjs/core';
import type { HandledCall, MethodEntry } from '../../tools/tool.js';
import { ownValue } from '../../util/json.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import type { CallContexts } from '../call-contexts.js';
import { type SignedCall, TOOL_CONTEXT } from '../get-tool-call.js';
import { watchArguments } from '../judged-arguments.js';
import type { SignIn } from '../sign-in.js';
import { isSingleton, kindOfParameter, type ToolHost } from '../tool-host.js';
import { type CallRequest, requestFor } from './call-request.js';
import { CallResponse } from './call-response.js';
import { answerOfFilters } from './filters.js';
import { parameterFiller, rememberArguments } from './parameters.js';
import type { RequestScope, ScopedHost } from './request-scope.js';
import { withMendedSerializer } from './serializer.js';
import { standInFor } from './stand-in.js';

type Part = 'guards' | 'interceptors';
type NestHandler = (...args: unknown[]) => Promise<any>;

const paramsFactory: ParamsFactory = {
  exchangeKeyForValue: (type: number, key: unknown, [request, response]: any[]) => {
    const kind = kindOfParameter(type)!;
    if (kind === 'request' || kind === 'response') return kind === 'request' ? request : response;
    return kind === 'headers' && typeof key === 'string' ? ownValue(request.headers, key.toLowerCase()) : request[kind];
  },
};

/** What Nest sees of one call, the same in each part of its pipeline. */
interface NestCall extends SignedCall {
  request: CallRequest;
  response: CallResponse;
  scoped?: Promise<ScopedHost>;
}

const nestCalls = new WeakMap<HandledCall, Promise<NestCall>>();

/** The way of a provider's tool through Nest. Its guards run apart, so that a call can wait for approval after them. */
export class NestPipeline {
  private readonly forEveryone = new Map<Part, NestHandler>();
  private readonly standIn: ReturnType<typeof standInFor>;

  constructor(
    private readonly host: ToolHost,
    private readonly creator: ExternalContextCreator,
    private readonly scope: RequestScope,
    private readonly contexts: CallContexts,
    private readonly signIn: SignIn,
  ) {
    this.standIn = standInFor(host);
  }

  async guard(call: HandledCall): Promise<AsyncResource> {
    const nestCall = await this.nestCall(call);
    const handler = await this.handler('guards', nestCall);
    try {
      await handler(...argsFor(nestCall));
    } catch (error) {
      this.signIn.warnIfRefused(call.caller, this.host.origin, error);
      throw error;
    }
    return new AsyncResource('orchestrator-guards');
  }

  async intercept(call: HandledCall, entry: MethodEntry): Promise<unknown> {
    const nestCall = await this.nestCall(call);
    nestCall.checkArguments ??= watchArguments(call, () => [nestCall.request.body]);
    return (await this.handler('interceptors', nestCall))(...argsFor(nestCall), entry);
  }

  async provider(call: HandledCall): Promise<{ instance: object; contextId?: ContextId }> {
    const { wrapper } = this.host;
    return isSingleton(wrapper) ? { instance: wrapper.instance } : this.scoped(await this.nestCall(call));
  }

  async filter(call: HandledCall, error: unknown): Promise<unknown> {
    const { wrapper } = this.host;
    const { instance, contextId } = await this.provider(call);
    const { filters } = (this.creator as any).filtersContextCreator.create(
      instance,
      this.standIn,
      wrapper.host!.token,
      contextId,
      wrapper.id,
    );
    return answerOfFilters(filters, error, (await this.nestCall(call)).request);
  }

  private nestCall(call: HandledCall): Promise<NestCall> {
    if (!nestCalls.has(call)) nestCalls.set(call, this.newNestCall(call));
    return nestCalls.get(call)!;
  }

  private async newNestCall(call: HandledCall): Promise<NestCall> {
    const signed = { call, credentials: await this.signIn.forProvider(call.caller) };
    const request = requestFor(this.host, signed);
    const response = new CallResponse(request);
    Object.defineProperty(request, 'res', { value: response, configurable: true, enumerable: false });
    this.contexts.show(request, response);
    if (this.host.slots.some(({ validator }) => validator?.dto)) rememberArguments(call);
    return { ...signed, request, response };
  }

  private async handler(part: Part, nestCall: NestCall): Promise<NestHandler> {
    const { wrapper } = this.host;
    if (!isSingleton(wrapper)) {
      const { instance, contextId } = await this.scoped(nestCall);
      return this.build(part, instance, contextId);
    }
    if (!this.forEveryone.has(part)) this.forEveryone.set(part, this.build(part, wrapper.instance));
    return this.forEveryone.get(part)!;
  }

  private scoped(nestCall: NestCall): Promise<ScopedHost> {
    return (nestCall.scoped ??= this.scope.resolve(this.host, nestCall.request, nestCall));
  }

  private build(part: Part, instance: object, contextId?: ContextId): NestHandler {
    const { host } = this;
    const guards = part === 'guards';
    return this.adaptedCreator(part).create(
      instance,
      this.standIn,
      // Nest finds the parameter decorators by the method's name. Without one, it does not run them for the guards too.
      guards ? '' : host.methodName,
      NEST_KEYS.routeArguments,
      paramsFactory,
      contextId,
      host.wrapper.id,
      // A filter would replace the real error with one of its own.
      { guards, interceptors: !guards, filters: false },
      TOOL_CONTEXT,
    );
  }

  private adaptedCreator(part: Part): ExternalContextCreator {
    const { host } = this;
    const creator: any = this.creator;
    // Nest skips enhancer classes if it cannot find their module, and Nest 11 never finds a controller's.
    const moduleKey = (): string => host.wrapper.host!.token;
    return Object.assign(Object.create(creator), {
      getContextModuleKey: moduleKey,
      getHostModuleKey: moduleKey,
      createPipesFn: (pipes: PipeTransform[], parameters: never[]) =>
        part === 'guards' ? null : parameterFiller(host, pipes, parameters),
      interceptorsContextCreator: {
        create: (...all: unknown[]) => creator.interceptorsContextCreator.create(...all).map(withMendedSerializer),
      },
    });
  }
}

const argsFor = (nestCall: NestCall): unknown[] => [nestCall.request, nestCall.response, () => undefined, nestCall];
