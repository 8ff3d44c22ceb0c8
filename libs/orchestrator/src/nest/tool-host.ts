import type { Type } from '@nestjs/common';
import { type ApplicationConfig, type ContextId, type DiscoveryService, ModuleRef } from '@nestjs/core';
import type { Validator } from '../schema/validator.js';
import type { ToolContext } from '../types/tool-context.js';
import { type JsonObject, ownValue } from '../util/json.js';
import { NEST_KEYS, NEST_PARAMETERS } from '../util/package-internals.js';

export type ProviderWrapper = ReturnType<DiscoveryService['getProviders']>[number];

/** A parameter that takes all of a call's arguments, or with `@Arg()` the one that it names. */
export interface ArgumentSlot {
  index: number;
  name?: string;
  type?: Type;
  /** That of the whole arguments, or of an `@Arg()` that is a DTO. */
  validator?: Validator;
}

/** The provider or controller behind a tool, and the method that Nest reads the enhancers from. */
export interface MethodHost {
  wrapper: ProviderWrapper;
  type: Type;
  methodName: string;
  origin: string;
  /** Those with one of Nest's decorators. */
  parameters: readonly NestParameter[];
  /** The positions of its `@Ctx()` parameters. */
  contextIndexes: readonly number[];
}

/** The same for a tool that is not called by a request. */
export interface ToolHost extends Omit<MethodHost, 'parameters' | 'contextIndexes'> {
  /** What enhancers get as `getHandler().name`. A throttler keys its buckets on it. */
  handlerName: string;
  slots: readonly ArgumentSlot[];
  /** The names of its arguments. */
  names: readonly string[];
  /** `values` holds the method's parameters by position, all but `@Ctx()`. */
  invoke(instance: any, values: unknown[], context: ToolContext): unknown;
}

export const isSingleton = (wrapper: ProviderWrapper): boolean =>
  wrapper.isDependencyTreeStatic() && !wrapper.isTransient;

export function classOf({ instance, metatype, token, isNotMetatype }: ProviderWrapper): Type | undefined {
  // A factory that has made no instance yet leaves only its token to tell.
  const fromInstance: unknown = instance ? Object.getPrototypeOf(instance)?.constructor : token;
  const type = isNotMetatype ? fromInstance : metatype;
  return typeof type === 'function' && type.prototype ? (type as Type) : undefined;
}

export function instanceIn(wrapper: ProviderWrapper, contextId: ContextId | undefined): Promise<object> {
  const moduleRef: ModuleRef = wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
  return moduleRef.resolve(wrapper.token, contextId, { strict: true });
}

/** The guards and interceptors that this library has added, which do not count as the application's. */
export const ownHooks = new WeakSet<object>();

type Enhanced = Pick<MethodHost, 'type' | 'methodName'>;

/** The enhancers of the class, and then those of the method. */
export function declaredOn({ type, methodName }: Enhanced, key: string): object[] {
  return [type, type.prototype[methodName]].flatMap((target) => Reflect.getMetadata(key, target) ?? []);
}

const KINDS_OF_ENHANCER = {
  [NEST_KEYS.guards]: 'Guards',
  [NEST_KEYS.interceptors]: 'Interceptors',
  [NEST_KEYS.pipes]: 'Pipes',
  [NEST_KEYS.filters]: 'Filters',
} as const;

/** The application's global enhancers of one kind, and then those. One that is made for each request is only its class here. */
export function enhancersOf(host: Enhanced, key: string, config: ApplicationConfig): object[] {
  const kind = KINDS_OF_ENHANCER[key]!;
  const scoped = config[`getGlobalRequest${kind}`]().map((wrapper) => wrapper.metatype ?? wrapper);
  return [...config[`getGlobal${kind}`](), ...scoped, ...declaredOn(host, key)].filter((one) => !ownHooks.has(one));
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
