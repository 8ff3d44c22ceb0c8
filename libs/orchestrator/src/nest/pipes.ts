import { type ArgumentMetadata, type PipeTransform, type Type, ValidationPipe } from '@nestjs/common';
import type { ClassTransformOptions } from 'class-transformer';
import type { ValidatorOptions } from 'class-validator';
import { thrownByPipes } from '../call/refusals.js';
import type { HandledCall } from '../tools/tool.js';
import { deepCopy, filterKeys, isObject } from '../util/json.js';

interface PipeSettings {
  isTransformEnabled: boolean;
  validatorOptions: ValidatorOptions;
  transformOptions?: ClassTransformOptions;
  expectedType?: Type;
}

export const settingsOfPipe = (pipe: object): PipeSettings | undefined =>
  pipe instanceof ValidationPipe ? (pipe as unknown as PipeSettings) : undefined;

export const convertsImplicitly = (pipes: readonly object[]): boolean =>
  pipes.some((pipe) => settingsOfPipe(pipe)?.transformOptions?.enableImplicitConversion);

export async function through(
  pipes: readonly PipeTransform[],
  value: unknown,
  metadata: ArgumentMetadata,
): Promise<unknown> {
  try {
    for (const pipe of pipes) value = await pipe.transform(value, metadata);
    return value;
  } catch (error) {
    if (isObject(error)) thrownByPipes.add(error);
    throw error;
  }
}

/** `name` is that of the one argument which the value is. Without it, the value is an object of arguments. */
export function withPinned(value: unknown, name: string | undefined, { pinned }: HandledCall): unknown {
  if (!pinned) return value;
  if (name !== undefined) return Object.hasOwn(pinned, name) ? deepCopy(pinned[name]) : value;
  return isObject(value) ? Object.assign(value, deepCopy(filterKeys(pinned, (key) => key in value))) : value;
}
