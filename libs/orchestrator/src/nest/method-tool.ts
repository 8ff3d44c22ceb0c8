import type { Type } from '@nestjs/common';
import type { ToolDeclaration } from '../tools/create-tool.js';
import type { ToolOptions } from '../tools/options.js';
import { ConfigurationError } from '../types/errors.js';
import { overlay } from '../util/check-options.js';
import { NEST_KEYS } from '../util/package-internals.js';
import type { ToolMetadata } from './decorators.js';
import { hookedMethod } from './request/hooks.js';
import { resilienceOf } from './resilient.decorator.js';
import { positionsWithDefaults } from './signature.js';
import { type MethodHost, nestParametersOf, type ProviderWrapper } from './tool-host.js';

/** A decorated method, and what its signature says. */
export interface ToolMethod extends MethodHost {
  metadata: ToolMetadata & { options: ToolOptions };
  /** The declared type of each parameter. */
  types: Type[];
  /** The positions of the parameters that have no decorator. */
  undecorated: number[];
  withDefaults: ReadonlySet<number>;
}

export function readMethod(
  wrapper: ProviderWrapper,
  type: Type,
  methodName: string,
  metadata: ToolMetadata,
): ToolMethod {
  const { args: named, contextIndexes, options } = metadata;
  const origin = `${type.name}.${methodName}`;
  if (!options)
    throw new ConfigurationError(`${origin} uses @DependsOn(), @Undo(), @Arg() or @Ctx() but is no tool. Add @Tool().`);
  const method: Function = hookedMethod(type.prototype[methodName])?.original ?? type.prototype[methodName];
  const types: Type[] = Reflect.getMetadata('design:paramtypes', type.prototype, methodName) ?? [];
  const parameters = nestParametersOf(type, methodName);
  const taken = new Set([...parameters, ...named].map(({ index }) => index).concat(contextIndexes));
  const count = Math.max(types.length, method.length);
  return {
    wrapper,
    type,
    methodName,
    origin,
    parameters,
    contextIndexes,
    metadata: { ...metadata, options },
    types,
    undecorated: Array.from({ length: count }, (_, index) => index).filter((index) => !taken.has(index)),
    withDefaults: positionsWithDefaults(method, count),
  };
}

/** What every kind of method declares in the same way. */
export function commonDeclaration(
  { type, methodName, origin, metadata }: ToolMethod,
  options: ToolOptions,
): Omit<ToolDeclaration, 'createValidator' | 'handler'> {
  return {
    origin,
    options: overlay<ToolOptions & { name: string }>({ name: methodName, undo: metadata.undo }, options),
    dependsOn: metadata.dependsOn,
    resilience: { class: resilienceOf(type), method: resilienceOf(type, methodName) },
    hasMethod: (name) => typeof type.prototype[name] === 'function',
  };
}

export function refuseParameter({ origin }: ToolMethod, index: number, reason: string): never {
  throw new ConfigurationError(`Parameter ${index + 1} of the tool ${origin} ${reason}`);
}

/** For a route or a provider's method. `example` is a decorator that suits it, and `filled` a parameter that needs none. */
export function refuseUnfillable(method: ToolMethod, example: string, filled?: number): void {
  const { type, methodName, origin, parameters, undecorated, withDefaults } = method;
  for (const { kind, index } of parameters) {
    if (kind === 'unsupported')
      refuseParameter(
        method,
        index,
        "takes an upload, a cookie, the raw body, the host or next(), which a tool call does not have. Put @Tool() on a service's method instead.",
      );
    if (kind === 'response' && !Reflect.getMetadata(NEST_KEYS.passthrough, type, methodName))
      refuseParameter(
        method,
        index,
        'is @Res(), so the method gives no result. Write @Res({ passthrough: true }), and return the result.',
      );
  }
  const unfilled = undecorated.find((index) => index !== filled && !withDefaults.has(index));
  if (unfilled === undefined) return;
  throw new ConfigurationError(
    `Nothing fills parameter ${unfilled + 1} of the tool ${origin}, so it would be undefined. ` +
      `Give it a decorator, such as ${example} or @Ctx(), or a default value.`,
  );
}
