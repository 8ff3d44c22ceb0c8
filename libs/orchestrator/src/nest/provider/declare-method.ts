import { argValidator } from '../../schema/dto/arg-validator.js';
import { schemaOfPrimitive } from '../../schema/dto/dto-converters.js';
import { NO_PARAMETERS, parametersValidator } from '../../schema/read-schema.js';
import type { Validator } from '../../schema/validator.js';
import type { ToolDeclaration } from '../../tools/create-tool.js';
import { commonDeclaration, refuseParameter, refuseUnfillable, type ToolMethod } from '../method-tool.js';
import { type ArgumentSlot, isSource, type ToolHost } from '../tool-host.js';
import type { Enhancers } from './enhancers.js';

/** A method that is neither a route nor a resolver takes its arguments as one object, or by `@Arg()`. */
export function declareMethod(method: ToolMethod, enhancers: Enhancers): ToolDeclaration {
  const { methodName, metadata, parameters, contextIndexes, types, undecorated } = method;
  const { args: named, options } = metadata;
  const ofRequest = parameters.find(({ kind }) => isSource(kind));
  if (ofRequest)
    refuseParameter(
      method,
      ofRequest.index,
      'has @Param(), @Query() or @Body(), but the method is no route of a controller. Use a plain DTO parameter or @Arg().',
    );
  // A method may leave out the parameter for arguments that it does not use.
  const afterLast = options.parameters && parameters.length + contextIndexes.length;
  const argsIndex = named.length > 0 ? undefined : (undecorated[0] ?? afterLast);
  refuseUnfillable(method, "@Arg('name')", argsIndex);

  function createValidator(): Validator {
    if (options.parameters) return parametersValidator(options.parameters);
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
    ...commonDeclaration(method, options),
    createValidator,
    handler: enhancers.handlerFor({ ...method, handlerName: methodName, slots, invoke }),
  };
}
