import type { Type } from '@nestjs/common';
import { ConfigurationError } from '../core/errors.js';
import { ownValue } from '../core/json.js';
import { NEST_KEYS, NEST_PARAMETERS } from '../core/package-internals.js';
import { argValidator } from '../schema/arg-validator.js';
import { schemaOfPrimitive } from '../schema/dto-converters.js';
import { NO_PARAMETERS, parametersValidator } from '../schema/read-schema.js';
import type { DtoClass, Validator } from '../schema/validator.js';
import type { ToolDeclaration } from '../tools/create-tool.js';
import type { Method } from '../tools/tool.js';
import type { ToolMetadata } from './decorators.js';
import type { Enhancers, ProviderWrapper } from './enhancers.js';
import { resilienceOf } from './resilient.decorator.js';

/** Reads a decorated method's signature: where its arguments are described, and what each parameter receives. */
export function declareMethod(
  wrapper: ProviderWrapper,
  type: Type,
  methodName: string,
  metadata: ToolMetadata,
  enhancers: Enhancers,
): ToolDeclaration {
  const { options, args: named, contextIndexes, dependsOn } = metadata;
  const origin = `${type.name}.${methodName}`;
  if (!options)
    throw new ConfigurationError(`${origin} uses @DependsOn(), @Arg() or @Ctx() but is no tool. Add @Tool().`);

  const types: unknown[] = Reflect.getMetadata('design:paramtypes', type.prototype, methodName) ?? [];
  const nestIndexes = nestParameters(type, methodName, origin);
  const taken = new Set([...nestIndexes, ...contextIndexes, ...named.map(({ index }) => index)]);
  let argsIndex = 0;
  while (taken.has(argsIndex)) argsIndex++;
  const takesArgsObject =
    named.length === 0 &&
    (!!options.parameters || argsIndex < Math.max(types.length, type.prototype[methodName].length));

  function createValidator(): Validator {
    if (options?.parameters) return parametersValidator(options.parameters);
    if (named.length > 0) return argValidator(named, types);
    if (!takesArgsObject) return parametersValidator(NO_PARAMETERS);
    const declared = types[argsIndex] as DtoClass | undefined;
    if (declared && declared.name !== 'Object' && !schemaOfPrimitive(declared)) return parametersValidator(declared);
    throw new Error(
      `parameter ${argsIndex + 1} yields no schema. Mark it with @Arg('name'), type it as a class-validator DTO ` +
        '(a class, not an interface or an "import type"), or pass "parameters" to @Tool()',
    );
  }

  const methodOf =
    (instance: any, nestArgs: unknown[]): Method =>
    (args, call) => {
      const values: unknown[] = [];
      for (const index of nestIndexes) values[index] = nestArgs[index];
      for (const index of contextIndexes) values[index] = call;
      for (const { index, name } of named) values[index] = ownValue(args as Record<string, unknown>, name);
      if (takesArgsObject) values[argsIndex] = args;
      return instance[methodName](...values);
    };

  return {
    origin,
    options: { ...options, name: options.name ?? methodName },
    dependsOn,
    resilience: { class: resilienceOf(type), method: resilienceOf(type, methodName) },
    createValidator,
    handler: enhancers.handlerFor({ wrapper, type, methodName, origin, methodOf }),
  };
}

/** The positions that Nest's own parameter decorators fill. */
function nestParameters(type: Type, methodName: string, origin: string): number[] {
  const declared: Record<string, { index: number; factory?: unknown }> =
    Reflect.getMetadata(NEST_KEYS.routeArguments, type, methodName) ?? {};
  return Object.entries(declared).map(([key, { index, factory }]) => {
    if (factory || Object.values(NEST_PARAMETERS).includes(Number.parseInt(key))) return index;
    throw new ConfigurationError(
      `Parameter ${index + 1} of the tool ${origin} has an HTTP decorator such as @Body(), which a tool call cannot fill. ` +
        'Use a plain DTO parameter or @Arg(). @Req(), @Headers() and custom decorators work.',
    );
  });
}
