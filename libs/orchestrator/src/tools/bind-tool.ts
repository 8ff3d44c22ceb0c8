import { CallFailure } from '../core/errors.js';
import { deepCopy, type Json, type JsonObject } from '../core/json.js';
import type { Outcome } from '../core/run.js';
import { toCallError } from '../policies/classify-error.js';
import { Invocation, type Protection } from '../policies/invocation.js';
import { invalidArguments } from '../schema/problems.js';
import { toJson } from '../schema/to-json.js';
import type { Validator } from '../schema/validator.js';
import type { BoundTool, CallScope, ToolSpec } from './tool.js';

/** Runs one call through Nest's guards and interceptors, the policies and the method. */
export type Pipeline = (invocation: Invocation) => Promise<unknown>;

const AWAITING_APPROVAL: Outcome = { status: 'awaiting_approval', attempts: 0 };

export function bindTool(spec: ToolSpec, validator: Validator, protection: Protection, pipeline: Pipeline): BoundTool {
  async function invoke(args: JsonObject, scope: CallScope): Promise<Outcome> {
    const invocation = new Invocation(protection, scope, (data) => toJson(data, scope.maxValueBytes));
    try {
      const value = await invocation.supervise(async () => {
        // The run's record keeps `args`, so the method gets its own copy.
        const checked = await validator.validate(deepCopy(args));
        if (checked.problems) throw invalidArguments(checked.problems);
        if (invocation.stop.reason) throw invocation.stop.reason;
        invocation.args = checked.value;
        return pipeline(invocation);
      });
      return invocation.awaitsApproval ? AWAITING_APPROVAL : outcomeOfValue(value, invocation);
    } catch (error) {
      if (invocation.awaitsApproval) return AWAITING_APPROVAL;
      invocation.logUnexpected(error);
      return outcomeOfError(error, invocation);
    }
  }

  return {
    spec,
    invoke,
    preview: (args) => {
      try {
        return validator.preview(deepCopy(args));
      } catch {
        // A transform may trip over a reference that is not filled in yet. The real call validates again.
        return [];
      }
    },
    breakerState: () => protection.breaker?.state() ?? 'off',
  };
}

function outcomeOfValue(value: unknown, invocation: Invocation): Outcome {
  const { attempts, fellBackFrom, mayHaveWritten, lastError, policy, succeeded } = invocation;
  // An interceptor cannot turn a write that did not succeed into one that did.
  const writeFailed = policy.effect !== 'read' && attempts > 0 && !succeeded;
  if (mayHaveWritten || writeFailed) return outcomeOfError(lastError, invocation);
  const result = resultOf(value, invocation);
  if (fellBackFrom) return { status: 'fallback', result, error: toCallError(fellBackFrom.error), attempts };
  return { status: 'ok', result, attempts };
}

function resultOf(value: unknown, invocation: Invocation): Json {
  try {
    return toJson(value, invocation.scope.maxValueBytes);
  } catch (error) {
    if (error instanceof CallFailure) throw error;
    invocation.logUnexpected(error);
    throw new CallFailure('invalid_result', 'The result cannot be written as JSON.');
  }
}

function outcomeOfError(cause: unknown, { attempts, mayHaveWritten, succeeded, policy }: Invocation): Outcome {
  const error = toCallError(cause);
  if (mayHaveWritten) return { status: 'unknown', error, attempts };
  // The write is done, whatever became of its result.
  if (succeeded && policy.effect !== 'read') return { status: 'ok', error, attempts };
  return { status: error.code === 'cancelled' && attempts === 0 ? 'skipped' : 'failed', error, attempts };
}
