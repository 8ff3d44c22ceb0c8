import type { Type } from '@nestjs/common';
import { overlay } from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import { NEST_KEYS } from '../core/package-internals.js';
import { argValidator } from '../schema/arg-validator.js';
import { schemaOfPrimitive } from '../schema/dto-converters.js';
import { NO_PARAMETERS, parametersValidator } from '../schema/read-schema.js';
import type { Validator } from '../schema/validator.js';
import type { ToolDeclaration } from '../tools/create-tool.js';
import type { ToolOptions } from '../tools/tool.js';
import type { ToolMetadata } from './decorators.js';
import type { Enhancers } from './enhancers.js';
import { resilienceOf } from './resilient.decorator.js';
import type { HttpRoute } from './route/http-route.js';
import { RouteParameters } from './route/route-parameters.js';
import { defaultsOfRoute, swaggerParametersOf } from './route/swagger-operation.js';
import { positionsWithDefaults } from './signature.js';
import {
  type ArgumentSlot,
  isSource,
  type NestParameter,
  nestParametersOf,
  type ProviderWrapper,
  type ToolHost,
} from './tool-host.js';

/** A decorated method, and where it was found. */
export interface ToolMethod {
  wrapper: ProviderWrapper;
  type: Type;
  methodName: string;
  metadata: ToolMetadata;
  route?: HttpRoute;
  /** The global, class and method ones. */
  pipes: readonly object[];
}

/** Reads a decorated method's signature: where its arguments are described, and what each parameter receives. */
export function declareMethod(found: ToolMethod, enhancers: Enhancers): ToolDeclaration {
  const { wrapper, type, methodName, metadata, route } = found;
  const { args: named, contextIndexes, dependsOn } = metadata;
  const origin = `${type.name}.${methodName}`;
  if (!metadata.options)
    throw new ConfigurationError(`${origin} uses @DependsOn(), @Undo(), @Arg() or @Ctx() but is no tool. Add @Tool().`);
  const method: Function = type.prototype[methodName];
  const options = overlay<ToolOptions & { name: string }>(
    { name: methodName, undo: metadata.undo },
    route && defaultsOfRoute(route, method),
    metadata.options,
  );

  const types: Type[] = Reflect.getMetadata('design:paramtypes', type.prototype, methodName) ?? [];
  const decorated = nestParametersOf(type, methodName);
  for (const parameter of decorated) refuseUnfillable(parameter, found, origin);
  const taken = new Set([...decorated, ...named].map(({ index }) => index).concat(contextIndexes));
  const count = Math.max(types.length, method.length);
  const free = Array.from({ length: count + 1 }, (_, index) => index).filter((index) => !taken.has(index));

  const hasOwnArguments =
    named.length > 0 ||
    (!decorated.some(({ kind }) => isSource(kind)) && (free[0]! < count || (!route && !!options.parameters)));
  const parameters =
    route && !hasOwnArguments
      ? new RouteParameters(route, decorated, swaggerParametersOf(method), found.pipes)
      : undefined;
  const argsIndex = hasOwnArguments && named.length === 0 ? free.shift()! : undefined;
  const withDefaults = positionsWithDefaults(method, count);
  const unfilled = free.find((index) => index < count && !withDefaults.has(index));
  if (unfilled !== undefined) {
    throw new ConfigurationError(
      `Nothing fills parameter ${unfilled + 1} of the tool ${origin}, so it would be undefined. ` +
        "Give it a decorator, such as @Arg('name') or @Ctx(), or a default value.",
    );
  }

  const header = decorated.find(
    ({ kind, key, index }) =>
      (kind === 'headers' || kind === 'session') &&
      key?.toLowerCase() !== 'idempotency-key' &&
      !withDefaults.has(index),
  );
  if (route && options.approval && header) {
    throw new ConfigurationError(
      `Parameter ${header.index + 1} of the tool ${origin} is from the request's ${header.kind!}, which an approved call no longer has. ` +
        'Take the value from the user, or give the parameter a default.',
    );
  }

  function createValidator(): Validator {
    const given = options.parameters && parametersValidator(options.parameters);
    if (parameters) return parameters.createValidator(given);
    if (given) return given;
    if (named.length > 0) return argValidator(named, types);
    if (argsIndex === undefined) return parametersValidator(NO_PARAMETERS);
    const declared = types[argsIndex];
    if (declared && declared.name !== 'Object' && !schemaOfPrimitive(declared)) return parametersValidator(declared);
    throw new Error(
      `parameter ${argsIndex + 1} yields no schema. Mark it with @Arg('name'), type it as a class-validator DTO ` +
        '(a class, not an interface or an "import type"), or pass "parameters" to @Tool()',
    );
  }

  const slots: ArgumentSlot[] =
    argsIndex === undefined
      ? named.map(({ index, name }) => ({ index, name, type: types[index] }))
      : [{ index: argsIndex }];
  const invoke: ToolHost['invoke'] = (instance, values, context) => {
    for (const index of contextIndexes) values[index] = context;
    return instance[methodName](...values);
  };
  return {
    origin,
    options,
    dependsOn,
    resilience: { class: resilienceOf(type), method: resilienceOf(type, methodName) },
    hasMethod: (name) => typeof type.prototype[name] === 'function',
    createValidator,
    handler: enhancers.handlerFor({
      wrapper,
      type,
      methodName,
      handlerName: methodName,
      origin,
      slots,
      route,
      parameters,
      invoke,
    }),
  };
}

function refuseUnfillable(
  { kind, index }: NestParameter,
  { type, methodName, route, metadata }: ToolMethod,
  origin: string,
): void {
  const refuse = (reason: string): never => {
    throw new ConfigurationError(`Parameter ${index + 1} of the tool ${origin} ${reason}`);
  };
  if (kind === 'unsupported')
    refuse(
      "takes an upload, a cookie, the raw body, the host or next(), which a tool call does not have. Put @Tool() on a service's method instead.",
    );
  if (kind === 'response' && !Reflect.getMetadata(NEST_KEYS.passthrough, type, methodName))
    refuse('is @Res(), so the method gives no result. Write @Res({ passthrough: true }), and return the result.');
  if (isSource(kind) && !route)
    refuse(
      'has @Param(), @Query() or @Body(), but the method is no route of a controller. Use a plain DTO parameter or @Arg().',
    );
  if (isSource(kind) && metadata.args.length > 0)
    refuse('has @Param(), @Query() or @Body(), and another has @Arg(). Use one kind.');
}
