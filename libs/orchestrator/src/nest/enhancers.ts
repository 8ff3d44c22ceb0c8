import { AsyncResource } from 'node:async_hooks';
import { Injectable, type NestInterceptor, SetMetadata, type Type } from '@nestjs/common';
import {
  ApplicationConfig,
  type ContextId,
  DiscoveryService,
  ExternalContextCreator,
  ModuleRef,
  type ParamsFactory,
} from '@nestjs/core';
import { switchMap } from 'rxjs';
import { ConfigurationError } from '../core/errors.js';
import { NEST_KEYS, NEST_PARAMETERS } from '../core/package-internals.js';
import type { Caller, ToolCall } from '../core/tool-context.js';
import type { GlobalEnhancers } from '../tools/registry.js';
import type { Handler, Method } from '../tools/tool.js';
import { PROCEED_INDEX } from './get-tool-call.js';
import { RequestScope } from './request-scope.js';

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

const paramsFactory: ParamsFactory = {
  exchangeKeyForValue: (type: number, name: unknown, [request]: any[]) => {
    if (type === NEST_PARAMETERS.request) return request;
    return typeof name === 'string' ? request.headers?.[name.toLowerCase()] : request.headers;
  },
};

/**
 * The innermost interceptor of a tool that has any. The handler behind it does not call the method, but hands it over
 * to the stages that apply `@Resilient()`. So each attempt gets its own context, and nothing can start the method after its timeout.
 */
const resilientInterceptor: NestInterceptor<Method> = {
  intercept: (context, next) =>
    next
      .handle()
      .pipe(switchMap((method) => context.getArgByIndex<(method: Method) => Promise<unknown>>(PROCEED_INDEX)(method))),
};

/** Stands as the class of every tool that is registered at run time, so that global enhancers apply to them too. */
@Injectable()
@SetMetadata(NEST_KEYS.entryProvider, true)
export class RegisteredTool {
  handle(): void {}
}

/** Puts a tool's method behind Nest's guards, interceptors and parameter decorators. */
@Injectable()
export class Enhancers implements GlobalEnhancers {
  private registered?: ProviderWrapper;

  constructor(
    private readonly creator: ExternalContextCreator,
    private readonly config: ApplicationConfig,
    private readonly discovery: DiscoveryService,
  ) {}

  around(method: Method, origin: string): () => Handler {
    const wrapper = (this.registered ??= this.discovery.getProviders().find(({ token }) => token === RegisteredTool)!);
    return this.handlerFor({ wrapper, type: RegisteredTool, methodName: 'handle', origin, methodOf: () => method });
  }

  handlerFor(host: ToolHost): () => Handler {
    this.refuseSkippedEnhancers(host);
    return () => {
      const { config } = this;
      const { wrapper, type, methodName } = host;
      const standIn = standInFor(host);
      const guards = [
        declaredOn(host, NEST_KEYS.guards),
        config.getGlobalGuards(),
        config.getGlobalRequestGuards(),
      ].flat();
      const interceptors = [declaredOn(host, NEST_KEYS.interceptors), config.getGlobalInterceptors()].flat();
      const guard = guards.length > 0 ? this.throughNest(host, standIn, 'guards') : undefined;
      return interceptors.length > 0 ||
        !isSingleton(wrapper) ||
        Reflect.hasMetadata(NEST_KEYS.routeArguments, type, methodName)
        ? { guard, intercept: this.throughNest(host, standIn, 'interceptors') }
        : { guard, method: host.methodOf(wrapper.instance, []) };
    };
  }

  /** Guards and interceptors run apart, so that a call can wait for approval between them. */
  private throughNest(
    { wrapper, methodName }: ToolHost,
    standIn: StandIn,
    part: 'guards' | 'interceptors',
  ): (call: ToolCall, caller: Caller, proceed?: unknown) => Promise<any> {
    const creator = this.creatorFor(wrapper);
    // An HTTP exception filter would replace the real error with one of its own.
    const enhancers = { guards: false, interceptors: false, filters: false, [part]: true };
    // Nest finds the parameter decorators by the method's name. Without one, it does not run them for the guards too.
    const name = part === 'guards' ? '' : methodName;
    const build = (instance: object, contextId?: ContextId): ((...args: unknown[]) => Promise<unknown>) =>
      creator.create(
        instance,
        standIn,
        name,
        NEST_KEYS.routeArguments,
        paramsFactory,
        contextId,
        wrapper.id,
        enhancers,
        'tool',
      );

    let forEveryone: ReturnType<typeof build> | undefined;
    return async (call, caller, proceed) => {
      const scope = RequestScope.of(caller);
      const args = [scope.request, scope.response, () => undefined, call, proceed];
      let handler = isSingleton(wrapper) ? (forEveryone ??= build(wrapper.instance)) : undefined;
      if (!handler) {
        const moduleRef: ModuleRef = wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
        const contextId = scope.contextId(moduleRef, wrapper.isDependencyTreeDurable());
        handler = build(await moduleRef.resolve(wrapper.token, contextId, { strict: true }), contextId);
      }
      const result = await handler(...args);
      return part === 'guards' ? new AsyncResource('orchestrator-guards') : result;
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

  /** Nest passes over, without a word, an enhancer that it has not attached to the provider. */
  private refuseSkippedEnhancers(host: ToolHost): void {
    const { wrapper, type, origin } = host;
    const attached = wrapper.getEnhancersMetadata() ?? [];
    const declared = [NEST_KEYS.guards, NEST_KEYS.interceptors].flatMap((key) => declaredOn(host, key));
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

const isSingleton = (wrapper: ProviderWrapper): boolean => wrapper.isDependencyTreeStatic() && !wrapper.isTransient;

/** The enhancers of the class, and then those of the method. */
function declaredOn({ type, methodName }: ToolHost, key: string): object[] {
  return [type, type.prototype[methodName]].flatMap((target) => Reflect.getMetadata(key, target) ?? []);
}

type StandIn = (...nestArgs: unknown[]) => Method;

/** What enhancers get from `getHandler()`: the method's name and metadata, plus the one interceptor of our own. */
function standInFor(host: ToolHost): StandIn {
  const method = host.type.prototype[host.methodName];
  const handler = function (this: object, ...nestArgs: unknown[]): Method {
    return host.methodOf(this, nestArgs);
  };
  Object.defineProperty(handler, 'name', { value: host.methodName });
  for (const key of Reflect.getMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), handler);
  }
  Reflect.defineMetadata(
    NEST_KEYS.interceptors,
    [...(Reflect.getMetadata(NEST_KEYS.interceptors, handler) ?? []), resilientInterceptor],
    handler,
  );
  return handler;
}
