import { CallFailure } from '../core/errors.js';
import { filterKeys, type Json, type JsonObject, ownValue } from '../core/json.js';
import { callOf, type CallState, type RunState } from '../core/run-state.js';
import { cut } from '../core/text.js';
import type { LinkedTool } from './link.js';
import { readPath } from './path.js';
import { explained, type Reference, referenceFailure } from './references.js';
import { isWrite, type Step } from './step.js';
import { fillTemplate } from './template.js';

const gaveResult = ({ outcome }: CallState): boolean => outcome?.status === 'ok' || outcome?.status === 'fallback';
const isDegraded = ({ outcome }: CallState): boolean => outcome?.status === 'fallback' || !!outcome?.fromFallback;

/** Why a step whose dependencies have all settled must be skipped, if it must. */
export function findBlocker(step: Step, state: RunState): CallFailure | undefined {
  for (const id of [...step.needs.map((need) => need.id), ...step.gates]) {
    const call = callOf(state, id);
    if (!gaveResult(call)) return failedDependency(call);
  }
  for (const { id, isCheck } of step.needs) {
    const call = callOf(state, id);
    if (isWrite(step) ? isDegraded(call) : isCheck && call.outcome?.status === 'fallback') {
      return new CallFailure(
        'fallback_input',
        `Not run: it needs a real result of ${call.step ?? call.tool}, which rests on a fallback value.`,
      );
    }
  }
  return undefined;
}

/** Every step down a chain names the first failure, since an added call has no answer of its own to show it. */
function failedDependency({ step, tool, outcome }: CallState): CallFailure {
  const { code, message = '' } = outcome?.error ?? {};
  if (code === 'dependency_failed') return new CallFailure(code, message);
  const verb =
    outcome?.status === 'unknown' ? 'has an unknown outcome' : outcome?.status === 'skipped' ? 'was skipped' : 'failed';
  return new CallFailure('dependency_failed', `Not run, because ${cut(step ?? tool, 100)} ${verb}: ${message}`);
}

export function usesFallback(step: Step, state: RunState): boolean {
  return step.needs.some(({ id }) => isDegraded(callOf(state, id)));
}

export function resolveArguments(step: Step, state: RunState, maxBytes: number): JsonObject {
  return fillTemplate(step.template, (reference) => readReference(reference, state), maxBytes);
}

function readReference({ callId, source, path, text }: Reference, state: RunState): Json | undefined {
  const call = callOf(state, callId);
  if (source === 'args') {
    const args = { ...call.args, ...call.lent };
    const name = /\.args\.([^.[]+)$/.exec(text)?.[1];
    // An optional argument that the other call did not get is left out here too.
    return name === undefined ? explained(text, () => readPath(args, path)) : ownValue(args, name);
  }
  const result = call.outcome?.result;
  if (result === undefined) throw referenceFailure(text, 'that call finished, but its result could not be kept');
  return explained(text, () => readPath(result, path));
}

/** What the model gave the step's lenders, as they received it. */
export function lentArguments(step: Step, tool: LinkedTool, state: RunState): JsonObject | undefined {
  if (step.lenders.length === 0) return undefined;
  const received = step.lenders.map((id) => callOf(state, id)).flatMap(({ args, lent }) => [args, lent]);
  return filterKeys<Json>(Object.assign({}, ...received), (name) => tool.lent.has(name));
}
