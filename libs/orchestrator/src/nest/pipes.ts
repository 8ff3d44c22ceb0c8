import { isDeepStrictEqual } from 'node:util';
import { type ArgumentMetadata, type PipeTransform, type Type, ValidationPipe } from '@nestjs/common';
import type { ClassTransformOptions } from 'class-transformer';
import type { ValidatorOptions } from 'class-validator';
import { thrownByPipes } from '../call/refusals.js';
import { deepCopy, filterKeys, isObject, isPlainObject, type JsonObject, plainCopy } from '../core/json.js';
import { keepingBooleans, keepingFalse } from '../schema/booleans.js';
import { schemaOfPrimitive } from '../schema/dto-converters.js';
import { isDto } from '../schema/dto-fields.js';
import { invalidArguments } from '../schema/problems.js';
import { inTransformsForm } from '../schema/text-forms.js';
import type { HandledCall } from '../tools/tool.js';
import type { CallRequest } from './call-request.js';
import { CALL_INDEX } from './get-tool-call.js';
import { type ArgumentSlot, isSource, kindOfParameter, type ToolHost, valueFor } from './tool-host.js';

interface PipeSettings {
  isTransformEnabled: boolean;
  validatorOptions: ValidatorOptions;
  transformOptions?: ClassTransformOptions;
  expectedType?: Type;
}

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

export const settingsOfPipe = (pipe: object): PipeSettings | undefined =>
  pipe instanceof ValidationPipe ? (pipe as unknown as PipeSettings) : undefined;

/**
 * Takes the place of Nest's `createPipesFn`. That one is for GraphQL: it pipes `@Req()` too, and does not tell a pipe
 * where a value is from. This follows the HTTP router, and pipes a tool's own arguments as a body.
 */
export function parameterFiller(
  { slots, route }: ToolHost,
  shared: PipeTransform[],
  parameters: PreparedParameter[],
): (values: unknown[], ...args: unknown[]) => Promise<void> {
  async function fromRequest(parameter: PreparedParameter, args: unknown[]): Promise<unknown> {
    const { type, data, metatype, schema, extractValue } = parameter;
    const kind = kindOfParameter(type);
    let value = extractValue(...args);
    if (kind && !isSource(kind)) return value;
    // The chat controller's own path parameters are for guards. A strict pipe would refuse them.
    if (kind === 'param' && !data) value = filterKeys(value as JsonObject, (name) => route!.pathParameters.has(name));
    const pipes = [...shared, ...parameter.pipes];
    const metadata = { type: kind ?? 'custom', metatype, data, schema } as ArgumentMetadata;
    if (!kind) return through(pipes, await value, metadata);
    const piped = await withBooleansKept(pipes, value, metatype, (copy) => through(pipes, copy, metadata));
    const isBooleanText = metatype?.name === 'Boolean' && (piped === 'true' || piped === 'false');
    return withPinned(isBooleanText ? piped === 'true' : piped, data || undefined, args[CALL_INDEX] as HandledCall);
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
    const piped = await withBooleansKept(pipes, input, validator.dto, (copy) => through(pipes, copy, metadata));
    const checked = isPlainObject(piped) ? await validator.validate(piped) : { value: piped, problems: undefined };
    if (checked.problems) throw invalidArguments(checked.problems);

    const [before, result] = [valueFor(slot, untouched.get(call)), withPinned(checked.value, name, call)] as any[];
    for (const key of isObject(result) ? Object.keys({ ...before, ...validated }) : [])
      if (!isDeepStrictEqual(before?.[key], validated[key])) result[key] = validated[key];
    return result;
  }

  return async (values, ...args) => {
    const call = args[CALL_INDEX] as HandledCall;
    await Promise.all([
      ...parameters.map(async (parameter) => (values[parameter.index] = await fromRequest(parameter, args))),
      ...slots.map(async (slot) => (values[slot.index] = await fromCall(slot, call, args[0] as CallRequest))),
    ]);
  };
}

/** `name` is that of the one argument which the value is. Without it, the value is an object of arguments. */
function withPinned(value: unknown, name: string | undefined, { pinned }: HandledCall): unknown {
  if (!pinned) return value;
  if (name !== undefined) return Object.hasOwn(pinned, name) ? deepCopy(pinned[name]) : value;
  return isObject(value) ? Object.assign(value, deepCopy(filterKeys(pinned, (key) => key in value))) : value;
}

async function through(pipes: readonly PipeTransform[], value: unknown, metadata: ArgumentMetadata): Promise<unknown> {
  try {
    for (const pipe of pipes) value = await pipe.transform(value, metadata);
    return value;
  } catch (error) {
    if (isObject(error)) thrownByPipes.add(error);
    throw error;
  }
}

/** `pipe` gets a copy, so a retry starts from the same value, whatever the method did to its arguments. */
function withBooleansKept(
  pipes: object[],
  value: unknown,
  type: unknown,
  pipe: (value: unknown) => Promise<unknown>,
): Promise<unknown> {
  if (!isPlainObject(value) || !isDto(type)) return keepingFalse(value, pipe);
  const isImplicit = pipes.some((one) => settingsOfPipe(one)?.transformOptions?.enableImplicitConversion);
  return keepingBooleans(type, plainCopy(value), isImplicit, pipe);
}

/** Without `transform`, a ValidationPipe may still hand on transformed values, as a plain object. */
const withoutItsOutput = (pipe: PipeTransform): PipeTransform => ({
  transform: async (value, metadata) => (await pipe.transform(plainCopy(value), metadata), value),
});
