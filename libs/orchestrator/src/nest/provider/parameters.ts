import { isDeepStrictEqual } from 'node:util';
import type { ArgumentMetadata, PipeTransform } from '@nestjs/common';
import { invalidArguments } from '../../schema/arguments/problems.js';
import { keepingBooleans } from '../../schema/dto/booleans.js';
import { schemaOfPrimitive } from '../../schema/dto/dto-converters.js';
import { inTransformsForm } from '../../schema/dto/text-forms.js';
import type { HandledCall } from '../../tools/tool.js';
import { deepCopy, isObject, isPlainObject, type JsonObject, plainCopy } from '../../util/json.js';
import { CALL_INDEX, type SignedCall } from '../get-tool-call.js';
import { convertsImplicitly, settingsOfPipe, through, withPinned } from '../pipes.js';
import { type ArgumentSlot, kindOfParameter, type ToolHost, valueFor } from '../tool-host.js';
import type { CallRequest } from './call-request.js';

/** A parameter as Nest's `ExternalContextCreator` prepares it. */
interface PreparedParameter {
  index: number;
  type: unknown;
  data?: any;
  metatype?: any;
  schema?: unknown;
  pipes: PipeTransform[];
  extractValue: (...args: unknown[]) => unknown;
}

const untouched = new WeakMap<HandledCall, unknown>();

/** So that what a guard or an interceptor then writes into a DTO can be told, and kept. */
export const rememberArguments = (call: HandledCall): unknown => untouched.set(call, deepCopy(call.view.args));

/**
 * Takes the place of Nest's `createPipesFn`. That one is for GraphQL: it pipes `@Req()` too, and does not tell a pipe
 * where a value is from. This follows the HTTP router, and pipes a tool's own arguments as a body.
 */
export function parameterFiller(
  { slots }: ToolHost,
  shared: PipeTransform[],
  parameters: PreparedParameter[],
): (values: unknown[], ...args: unknown[]) => Promise<void> {
  async function fromRequest(parameter: PreparedParameter, args: unknown[]): Promise<unknown> {
    const { type, data, metatype, schema, extractValue } = parameter;
    const value = extractValue(...args);
    if (kindOfParameter(type)) return value;
    const metadata = { type: 'custom', metatype, data, schema } as ArgumentMetadata;
    return through([...shared, ...parameter.pipes], await value, metadata);
  }

  async function fromCall(slot: ArgumentSlot, call: HandledCall, { body }: CallRequest): Promise<unknown> {
    const { validator, name, type } = slot;
    const validated: any = deepCopy(valueFor(slot, body));
    if (shared.length === 0) return validated;
    const metadata: ArgumentMetadata = {
      type: 'body',
      data: name,
      metatype: validator?.dto ?? (name !== undefined && schemaOfPrimitive(type) ? type : Object),
    };
    if (!validator?.dto) return through(shared, validated, metadata);
    if (validated === undefined) return validated;

    // The pipes start from what was sent, since a transform must not run on its own result.
    const input = inTransformsForm(validator.dto, valueFor(slot, call.sent) as JsonObject, []);
    const pipes = shared.map((pipe) =>
      settingsOfPipe(pipe)?.isTransformEnabled === false ? withoutItsOutput(pipe) : pipe,
    );
    // They get a copy, so a retry starts from the same value, whatever the method did to its arguments.
    const { prepared, mend } = keepingBooleans(validator.dto, plainCopy(input), convertsImplicitly(pipes));
    const piped = await through(pipes, prepared, metadata);
    mend(piped);
    const checked = isPlainObject(piped) ? await validator.validate(piped) : { value: piped, problems: undefined };
    if (checked.problems) throw invalidArguments(checked.problems);

    const [before, result] = [valueFor(slot, untouched.get(call)), withPinned(checked.value, name, call)] as any[];
    for (const key of isObject(result) ? Object.keys({ ...before, ...validated }) : [])
      if (!isDeepStrictEqual(before?.[key], validated[key])) result[key] = validated[key];
    return result;
  }

  return async (values, ...args) => {
    const { call, checkArguments } = args[CALL_INDEX] as SignedCall;
    checkArguments?.();
    await Promise.all([
      ...parameters.map(async (parameter) => (values[parameter.index] = await fromRequest(parameter, args))),
      ...slots.map(async (slot) => (values[slot.index] = await fromCall(slot, call, args[0] as CallRequest))),
    ]);
  };
}

/** Without `transform`, a ValidationPipe may still hand on transformed values, as a plain object. */
const withoutItsOutput = (pipe: PipeTransform): PipeTransform => ({
  transform: async (value, metadata) => (await pipe.transform(plainCopy(value), metadata), value),
});
