import { Injectable, SetMetadata } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, ExternalContextCreator } from '@nestjs/core';
import { isDto } from '../../schema/dto/dto-fields.js';
import { dtoValidator } from '../../schema/dto/dto-validator.js';
import type { ToolDeclaration } from '../../tools/create-tool.js';
import type { GlobalEnhancers } from '../../tools/registry.js';
import type { Method } from '../../tools/tool.js';
import { ConfigurationError } from '../../types/errors.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import { CallContexts } from '../call-contexts.js';
import { SignIn } from '../sign-in.js';
import { declaredOn, enhancersOf, isSingleton, type ProviderWrapper, type ToolHost, valueFor } from '../tool-host.js';
import { NestPipeline } from './nest-pipeline.js';
import { RequestScope } from './request-scope.js';

type DeclaredHost = Omit<ToolHost, 'names'>;

/** Stands as the class of every tool that is registered at run time, so that global enhancers apply to them too. */
@Injectable()
@SetMetadata(NEST_KEYS.entryProvider, true)
export class RegisteredTool {
  handle(): void {}
}

/** Puts a provider's method, or a registered function, behind those of Nest's guards, interceptors, pipes and filters that it has. */
@Injectable()
export class Enhancers implements GlobalEnhancers {
  private registered?: ProviderWrapper;

  constructor(
    private readonly signIn: SignIn,
    private readonly creator: ExternalContextCreator,
    private readonly config: ApplicationConfig,
    private readonly discovery: DiscoveryService,
    private readonly scope: RequestScope,
    private readonly contexts: CallContexts,
  ) {}

  around(method: Method, name: string, origin: string): ToolDeclaration['handler'] {
    const wrapper = (this.registered ??= this.discovery.getProviders().find(({ token }) => token === RegisteredTool)!);
    const invoke: ToolHost['invoke'] = (_instance, [args], context) => method(args, context);
    return this.handlerFor({
      wrapper,
      type: RegisteredTool,
      methodName: 'handle',
      handlerName: name,
      origin,
      slots: [{ index: 0 }],
      invoke,
    });
  }

  handlerFor(declared: DeclaredHost): ToolDeclaration['handler'] {
    this.refuseSkippedEnhancers(declared);
    return (validator) => {
      const { wrapper, type, methodName } = declared;
      const slots = declared.slots.map((slot) => ({
        ...slot,
        validator: slot.name === undefined ? validator : isDto(slot.type) ? dtoValidator(slot.type) : undefined,
      }));
      const host = {
        ...declared,
        slots,
        names: Object.keys(validator.schema.properties ?? {}),
      };
      const pipeline = new NestPipeline(host, this.creator, this.scope, this.contexts, this.signIn);
      const has = (key: string): boolean => enhancersOf(host, key, this.config).length > 0;

      const needsUser = has(NEST_KEYS.guards);
      const parts = {
        inOwnContext: this.contexts.inOwnContext,
        needsUser,
        guard: needsUser ? pipeline.guard.bind(pipeline) : undefined,
        filter: has(NEST_KEYS.filters) ? pipeline.filter.bind(pipeline) : undefined,
        provider: pipeline.provider.bind(pipeline),
      };
      const needsNest =
        has(NEST_KEYS.interceptors) ||
        (slots.length > 0 && has(NEST_KEYS.pipes)) ||
        !isSingleton(wrapper) ||
        Reflect.hasMetadata(NEST_KEYS.routeArguments, type, methodName);
      if (needsNest) return { ...parts, intercept: pipeline.intercept.bind(pipeline) };
      const method: Method = (args, context) => {
        const values: unknown[] = [];
        for (const slot of slots) values[slot.index] = valueFor(slot, args);
        return host.invoke(wrapper.instance, values, context);
      };
      return { ...parts, method };
    };
  }

  /** Nest passes over, without a word, an enhancer that it has not attached to the provider. */
  private refuseSkippedEnhancers(host: DeclaredHost): void {
    const { wrapper, type, origin } = host;
    const attached = wrapper.getEnhancersMetadata() ?? [];
    const declared = [NEST_KEYS.guards, NEST_KEYS.interceptors, NEST_KEYS.pipes].flatMap((key) =>
      declaredOn(host, key),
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
