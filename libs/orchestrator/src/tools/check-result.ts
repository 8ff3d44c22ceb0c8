import { isTooDeep, MAX_DEPTH } from '../schema/arguments/parse-arguments.js';
import { describeProblems } from '../schema/arguments/problems.js';
import { jsonSchemaValidator } from '../schema/json-schema.js';
import { type OutputValidator, outputValidator } from '../schema/results/output-schema.js';
import { toJson } from '../schema/results/to-json.js';
import { isStandardSchema } from '../schema/standard-schema.js';
import { CallFailure, InputError } from '../types/errors.js';
import { deepCopy, type Json, type JsonObject } from '../util/json.js';
import type { Tool, ToolSpec } from './tool.js';

const schemaValidators = new WeakMap<ToolSpec, OutputValidator>();

/** A result that comes from outside, as JSON. It throws an `InputError` unless the result fits the tool's `returns`. */
export async function checkedResult(tool: Tool | undefined, result: unknown, maxBytes: number): Promise<Json> {
  const asJson = (value: unknown): Json => {
    try {
      return toJson(value, maxBytes);
    } catch (error) {
      const isTooLarge = error instanceof CallFailure && error.code === 'too_large';
      throw new InputError(
        isTooLarge ? `The result is over limits.maxValueBytes (${maxBytes}).` : 'The result cannot be written as JSON.',
      );
    }
  };
  const json = asJson(result);
  if (isTooDeep(json)) throw new InputError(`The result is nested more than ${MAX_DEPTH} levels deep.`);
  if (!tool?.returns) return json;
  const checked = await validatorOf(tool).validate(deepCopy(json) as JsonObject);
  if (checked.problems)
    throw new InputError(
      `The result does not fit what ${tool.spec.name} returns: ${describeProblems(checked.problems, 'it')}.`,
    );
  return asJson(checked.value);
}

/** A class in `returns` may have only Swagger's decorators, so it is checked by the JSON Schema that it gave. */
function validatorOf({ spec, returns }: Tool): OutputValidator {
  if ([returns].flat().every(isStandardSchema)) return outputValidator(returns!);
  if (!schemaValidators.has(spec)) schemaValidators.set(spec, jsonSchemaValidator(spec.returns!));
  return schemaValidators.get(spec)!;
}
