import { Injectable, type Type } from '@nestjs/common';
import {
  ApplicationConfig,
  type ContextId,
  type DiscoveryService,
  ExternalContextCreator,
  ModuleRef,
  type ParamsFactory,
} from '@nestjs/core';
import { CallFailure, ConfigurationError } from '../core/errors.js';
import type { Method } from '../policies/attempt.js';
import type { Pipeline } from '../tools/bind-tool.js';
import { RequestScope } from './request-scope.js';
import { ResilientInterceptor } from './resilient.interceptor.js';
import { invocationOf, pipelineArguments } from './tool-call.js';

export type ProviderWrapper = ReturnType<DiscoveryService['getProviders']>[number];

/** The provider behind a tool, and the method that Nest reads the enhancers from. */
export interface ToolHost {
  wrapper: ProviderWrapper;
  type: Type;
  methodName: string;
  origin: string;
  /** `nestArgs` holds the values of Nest's own parameter decorators, by position. */
  methodOf(instance: any, nestArgs: unknown[]): Method;
}

// Nest does not export these keys from its entry point. Tests pin them.
export const ROUTE_ARGUMENTS = '__routeArguments__';
const GUARDS = '__guards__';
const INTERCEPTORS = '__interceptors__';
export const REQUEST_PARAMETER = 0;
export const HEADERS_PARAMETER = 6;

const paramsFactory: ParamsFactory = {
  exchangeKeyForValue: (type: number, name: unknown, [request]: any[]) => {
    if (type === REQUEST_PARAMETER) return request;
    return typeof name === 'string' ? request.headers?.[name.toLowerCase()] : request.headers;
  },
};
const resilientInterceptor = new ResilientInterceptor(invocationOf);
// An HTTP exception filter would replace the real error with one of its own.
const ENHANCERS = { guards: true, interceptors: true, filters: false };

const DOUBTS = {
  gone: "The run's owner no longer exists.",
  unverified: "The owner's current rights are not known, since the server has no loadUser option.",
};

/** Puts a tool's method behind Nest's guards, interceptors and parameter decorators. */
@Injectable()
export class NestPipeline {
  constructor(
    private readonly creator: ExternalContextCreator,
    private readonly config: ApplicationConfig,
  ) {}

  create(host: ToolHost): Pipeline {
    this.refuseSkippedEnhancers(host);
    const { wrapper, methodName } = host;
    const handler = standInFor(host);
    const creator = this.creatorFor(wrapper);
    const build = (instance: object, contextId?: ContextId): ((...args: unknown[]) => Promise<unknown>) =>
      creator.create(
        instance,
        handler,
        methodName,
        ROUTE_ARGUMENTS,
        paramsFactory,
        contextId,
        wrapper.id,
        ENHANCERS,
        'tool',
      );

    let forEveryone: ReturnType<typeof build> | undefined;
    return async (invocation) => {
      const { doubt } = invocation.scope.caller;
      if (doubt === 'gone' || (doubt && this.isGuarded(host))) throw new CallFailure('forbidden', DOUBTS[doubt]);
      const scope = RequestScope.of(invocation.scope.caller);
      const args = pipelineArguments(invocation, scope.request, scope.response);
      if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient)
        return (forEveryone ??= build(wrapper.instance))(...args);

      const moduleRef: ModuleRef = wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
      const contextId = scope.contextId(moduleRef, wrapper.isDependencyTreeDurable());
      return build(await moduleRef.resolve(wrapper.token, contextId, { strict: true }), contextId)(...args);
    };
  }

  /**
   * Nest takes enhancer classes from the host's module, and skips them if it cannot find that module. Nest 11 looks
   * only among providers, so it never finds a controller's. We know the module, and answer in its place.
   */
  private creatorFor({ host }: ProviderWrapper): ExternalContextCreator {
    const moduleKey = (): string => host!.token;
    return Object.assign(Object.create(this.creator), { getContextModuleKey: moduleKey, getHostModuleKey: moduleKey });
  }

  private isGuarded({ type, methodName }: ToolHost): boolean {
    const declared = [type, type.prototype[methodName]].map((target) => Reflect.getMetadata(GUARDS, target) ?? []);
    return [...declared, this.config.getGlobalGuards(), this.config.getGlobalRequestGuards()].flat().length > 0;
  }

  /** Nest passes over, without a word, an enhancer that it has not attached to the provider. */
  private refuseSkippedEnhancers({ wrapper, type, methodName, origin }: ToolHost): void {
    const attached = wrapper.getEnhancersMetadata() ?? [];
    const declared = [GUARDS, INTERCEPTORS].flatMap((key) =>
      [type, type.prototype[methodName]].flatMap((target) => Reflect.getMetadata(key, target) ?? []),
    );
    const skipped: { name?: unknown } | undefined =
      declared.find(
        (enhancer) => typeof enhancer === 'function' && !attached.some(({ token }) => token === enhancer),
      ) ??
      this.config.getGlobalRequestGuards().find((guard) => !attached.includes(guard))?.metatype ??
      undefined;
    if (!skipped) return;
    throw new ConfigurationError(
      `Nest would skip ${String(skipped.name)} on the tool ${origin}, because of the way ${type.name} is provided. ` +
        `List the class itself in "providers" (an alias can use useExisting), not useFactory or useValue.`,
    );
  }
}

/** What enhancers get from `getHandler()`: the method's name and metadata, plus the one interceptor of our own. */
function standInFor(host: ToolHost): (...args: unknown[]) => Method {
  const method = host.type.prototype[host.methodName];
  const handler = function (this: object, ...nestArgs: unknown[]): Method {
    return host.methodOf(this, nestArgs);
  };
  Object.defineProperty(handler, 'name', { value: host.methodName });
  for (const key of Reflect.getMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), handler);
  }
  Reflect.defineMetadata(
    INTERCEPTORS,
    [...(Reflect.getMetadata(INTERCEPTORS, handler) ?? []), resilientInterceptor],
    handler,
  );
  return handler;
}
