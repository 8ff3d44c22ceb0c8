import { AsyncResource } from 'node:async_hooks';
import { HttpException, type PipeTransform, type Type } from '@nestjs/common';
import type { ContextId, ExternalContextCreator, ParamsFactory } from '@nestjs/core';
import { ownValue } from '../core/json.js';
import { logWarning } from '../core/log.js';
import { NEST_KEYS } from '../core/package-internals.js';
import type { HandledCall, Method } from '../tools/tool.js';
import type { CallContexts } from './call-contexts.js';
import { type CallRequest, requestFor } from './call-request.js';
import { CallResponse } from './call-response.js';
import { answerOfFilters, refusalIn } from './filters.js';
import { parameterFiller, rememberArguments } from './pipes.js';
import type { RequestScope, ScopedHost } from './request-scope.js';
import { withMendedSerializer } from './serializer.js';
import { standInFor } from './stand-in.js';
import { isSingleton, kindOfParameter, type ToolHost } from './tool-host.js';

type Part = 'guards' | 'guardsAfterSignIn' | 'pipes' | 'interceptors';
type NestHandler = (...args: unknown[]) => Promise<any>;

const paramsFactory: ParamsFactory = {
  exchangeKeyForValue: (type: number, key: unknown, [request, response]: any[]) => {
    const kind = kindOfParameter(type)!;
    if (kind === 'request' || kind === 'response') return kind === 'request' ? request : response;
    const value = request[kind === 'param' ? 'params' : kind];
    if (typeof key !== 'string' || !key || kind === 'session') return value;
    return ownValue(value, kind === 'headers' ? key.toLowerCase() : key);
  },
};

/** What Nest sees of one call, the same in each part of its pipeline. */
interface NestCall {
  request: CallRequest;
  response: CallResponse;
  scoped?: Promise<ScopedHost>;
}

const nestCalls = new WeakMap<HandledCall, NestCall>();

/** One tool's way through Nest. The parts run apart, so that a call can wait for approval after its guards. */
export class NestPipeline {
  private readonly forEveryone = new Map<Part, NestHandler>();
  private readonly standIn: ReturnType<typeof standInFor>;

  constructor(
    private readonly host: ToolHost,
    private readonly creator: ExternalContextCreator,
    private readonly scope: RequestScope,
    private readonly contexts: CallContexts,
    private readonly signInGuards: readonly Type[],
  ) {
    this.standIn = standInFor(
      host,
      (instance, values): Method =>
        (_args, call) =>
          host.invoke(instance, values, call),
    );
  }

  /** A run without a request has no token to show. If its user is known all the same, it need not sign in. */
  async guard(call: HandledCall): Promise<AsyncResource> {
    const { request, user, identity } = call.caller;
    const isSignedIn = !request && !!user && !identity;
    const handler = await this.handler(isSignedIn ? 'guardsAfterSignIn' : 'guards', call);
    try {
      await handler(...this.argsFor(call));
    } catch (error) {
      const status = isSignedIn && error instanceof HttpException ? error.getStatus() : undefined;
      // A guard that finds no token may also just return false.
      if (status === 401 || (status === 403 && this.signInGuards.length === 0))
        logWarning(
          `A guard of ${this.host.origin} refused a run that has no request. If it only signs users in, list it in "signInGuards".`,
        );
      throw error;
    }
    return new AsyncResource('orchestrator-guards');
  }

  async intercept(call: HandledCall, next: (method: Method) => Promise<unknown>): Promise<unknown> {
    const { response } = this.nestCall(call);
    // With `@Res({ passthrough: true })`, a method refuses by setting a status.
    const checked =
      (method: Method): Method =>
      async (args, context) => {
        response.status(200);
        const result = await method(args, context);
        const refusal = refusalIn(response, result);
        if (refusal) throw refusal;
        return result;
      };
    const { route, type, methodName } = this.host;
    const handler = await this.handler('interceptors', call);
    const result = await handler(...this.argsFor(call), (method: Method) => next(route ? checked(method) : method));
    // No client has ever seen what such a method returns.
    return Reflect.getMetadata(NEST_KEYS.status, type.prototype[methodName]) === 204 ? null : result;
  }

  async pipedArguments(call: HandledCall): Promise<unknown> {
    const values: unknown[] = await (await this.handler('pipes', call))(...this.argsFor(call));
    return this.host.parameters!.flatten(call.sent, values);
  }

  async provider(call: HandledCall): Promise<{ instance: object }> {
    const { wrapper } = this.host;
    return isSingleton(wrapper) ? { instance: wrapper.instance } : this.scoped(call);
  }

  async filter(call: HandledCall, error: unknown): Promise<unknown> {
    const { wrapper } = this.host;
    const { instance, contextId } = isSingleton(wrapper)
      ? { instance: wrapper.instance, contextId: undefined }
      : await this.scoped(call);
    const { filters } = (this.creator as any).filtersContextCreator.create(
      instance,
      this.standIn,
      wrapper.host!.token,
      contextId,
      wrapper.id,
    );
    return answerOfFilters(filters, error, this.nestCall(call).request);
  }

  private nestCall(call: HandledCall): NestCall {
    if (!nestCalls.has(call)) {
      const request = requestFor(this.host, call);
      const response = new CallResponse(request);
      Object.defineProperty(request, 'res', { value: response, configurable: true, enumerable: false });
      nestCalls.set(call, { request, response });
      this.contexts.show(request, response);
      if (this.host.slots.some(({ validator }) => validator?.dto)) rememberArguments(call);
    }
    return nestCalls.get(call)!;
  }

  private argsFor(call: HandledCall): unknown[] {
    const { request, response } = this.nestCall(call);
    return [request, response, () => undefined, call];
  }

  private async handler(part: Part, call: HandledCall): Promise<NestHandler> {
    const { wrapper } = this.host;
    if (!isSingleton(wrapper)) {
      const { instance, contextId } = await this.scoped(call);
      return this.build(part, instance, contextId);
    }
    if (!this.forEveryone.has(part)) this.forEveryone.set(part, this.build(part, wrapper.instance));
    return this.forEveryone.get(part)!;
  }

  private scoped(call: HandledCall): Promise<ScopedHost> {
    const nestCall = this.nestCall(call);
    return (nestCall.scoped ??= this.scope.resolve(this.host, nestCall.request, call.caller));
  }

  private build(part: Part, instance: object, contextId?: ContextId): NestHandler {
    const { host } = this;
    const guards = part === 'guards' || part === 'guardsAfterSignIn';
    return this.adaptedCreator(part).create(
      instance,
      part === 'pipes' ? standInFor(host, (_instance, values) => values) : this.standIn,
      // Nest finds the parameter decorators by the method's name. Without one, it does not run them for the guards too.
      guards ? '' : host.methodName,
      NEST_KEYS.routeArguments,
      paramsFactory,
      contextId,
      host.wrapper.id,
      // A filter would replace the real error with one of its own.
      { guards, interceptors: part === 'interceptors', filters: false },
      host.route ? 'http' : 'tool',
    );
  }

  private adaptedCreator(part: Part): ExternalContextCreator {
    const { host, signInGuards } = this;
    const creator: any = this.creator;
    // Nest skips enhancer classes if it cannot find their module, and Nest 11 never finds a controller's.
    const moduleKey = (): string => host.wrapper.host!.token;
    const isKept = (guard: object): boolean => part === 'guards' || !signInGuards.includes(guard.constructor as Type);
    return Object.assign(Object.create(creator), {
      getContextModuleKey: moduleKey,
      getHostModuleKey: moduleKey,
      createGuardsFn: (guards: object[], ...rest: unknown[]) => creator.createGuardsFn(guards.filter(isKept), ...rest),
      createPipesFn: (pipes: PipeTransform[], parameters: never[]) =>
        part === 'pipes' || part === 'interceptors' ? parameterFiller(host, pipes, parameters) : null,
      interceptorsContextCreator: {
        create: (...all: unknown[]) => creator.interceptorsContextCreator.create(...all).map(withMendedSerializer),
      },
    });
  }
}
