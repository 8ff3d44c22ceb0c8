import type { Type } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import { type JsonObject, ownValue } from '../core/json.js';
import { NEST_KEYS, NEST_PARAMETERS } from '../core/package-internals.js';
import type { ToolContext } from '../core/tool-context.js';
import type { Validator } from '../schema/validator.js';
import type { HttpRoute } from './route/http-route.js';
import type { RouteParameters } from './route/route-parameters.js';

export type ProviderWrapper = ReturnType<DiscoveryService['getProviders']>[number];

/** A parameter that takes all of a call's arguments, or with `@Arg()` the one that it names. */
export interface ArgumentSlot {
  index: number;
  name?: string;
  type?: Type;
  /** That of the whole arguments, or of an `@Arg()` that is a DTO. */
  validator?: Validator;
}

/** The provider behind a tool, and the method that Nest reads the enhancers from. */
export interface ToolHost {
  wrapper: ProviderWrapper;
  type: Type;
  methodName: string;
  /** What enhancers get as `getHandler().name`. A throttler keys its buckets on it. */
  handlerName: string;
  origin: string;
  slots: readonly ArgumentSlot[];
  route?: HttpRoute;
  /** Set if a route takes its arguments by `@Param()`, `@Query()` and `@Body()`. */
  parameters?: RouteParameters;
  isWrite: boolean;
  /** The names of its arguments. */
  names: readonly string[];
  /** `values` holds the method's parameters by position, all but `@Ctx()`. */
  invoke(instance: any, values: unknown[], context: ToolContext): unknown;
}

export const isSingleton = (wrapper: ProviderWrapper): boolean =>
  wrapper.isDependencyTreeStatic() && !wrapper.isTransient;

/** The enhancers of the class, and then those of the method. */
export function declaredOn({ type, methodName }: Pick<ToolHost, 'type' | 'methodName'>, key: string): object[] {
  return [type, type.prototype[methodName]].flatMap((target) => Reflect.getMetadata(key, target) ?? []);
}

export const valueFor = ({ name }: ArgumentSlot, args: unknown): unknown =>
  name === undefined ? args : ownValue(args as JsonObject, name);

/** A parameter with one of Nest's decorators. `kind` is `undefined` for a custom one. */
export interface NestParameter {
  index: number;
  kind?: keyof typeof NEST_PARAMETERS | 'unsupported';
  key?: string;
  type?: Type;
  pipes: object[];
  /** Nest 12 takes a Standard Schema in the decorator. */
  schema?: unknown;
}

/** Where in a request an argument is. */
export type Source = 'param' | 'query' | 'body';

export const isSource = (kind: NestParameter['kind']): kind is Source =>
  kind === 'param' || kind === 'query' || kind === 'body';

const KINDS = new Map(Object.entries(NEST_PARAMETERS).map(([kind, type]) => [type, kind as NestParameter['kind']]));

export function kindOfParameter(type: unknown): NestParameter['kind'] {
  return /^\d+$/.test(String(type)) ? (KINDS.get(Number(type)) ?? 'unsupported') : undefined;
}

export function nestParametersOf(type: Type, methodName: string): NestParameter[] {
  const types: Type[] = Reflect.getMetadata('design:paramtypes', type.prototype, methodName) ?? [];
  const declared: Record<string, NestParameter & { data?: unknown }> =
    Reflect.getMetadata(NEST_KEYS.routeArguments, type, methodName) ?? {};
  return Object.entries(declared)
    .map(([id, { index, data, pipes, schema }]) => ({
      index,
      kind: kindOfParameter(id.split(':')[0]),
      key: typeof data === 'string' && data ? data : undefined,
      type: types[index],
      pipes,
      schema,
    }))
    .sort((a, b) => a.index - b.index);
}
