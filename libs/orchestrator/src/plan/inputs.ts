import { CallFailure } from '../core/errors.js';
import { filterKeys, type Json, type JsonObject, ownValue } from '../core/json.js';
import type { Outcome } from '../core/run.js';
import { cut } from '../core/text.js';
import { callOf, type CallState, elementsOf, gaveResult, isConditionFalse, type RunState } from '../run/state.js';
import { readPath } from '../schema/path.js';
import type { LinkedTool } from '../tools/depends-on.js';
import { type Reference, referenceFailure, whileResolving } from './references.js';
import { isWrite, type Need, type Step } from './step.js';
import { fillTemplate, type Template } from './template.js';

const isDegraded = ({ outcome }: CallState): boolean => outcome?.status === 'fallback' || !!outcome?.fromFallback;
/** A write that fell back did not happen, and the writes after it count on it. */
const didItsJob = (call: CallState): boolean =>
  call.effect === 'read' ? gaveResult(call) : call.outcome?.status === 'ok';
const nameOf = ({ step, tool, element }: CallState): string =>
  `${cut(step ?? tool, 100)}${element ? `[${element.index}]` : ''}`;

/** Why a step whose dependencies have all settled must be skipped, if it must. A failure outranks a false condition. */
export function findBlocker(step: Step, state: RunState): CallFailure | undefined {
  const closedGate = step.gates
    .map((id) => callOf(state, id))
    .find((call) => !didItsJob(call) && !isConditionFalse(call));
  if (closedGate) return failedDependency(closedGate);
  const blockers = step.needs.flatMap((need) => blockerOf(need, callOf(state, need.id), isWrite(step)) ?? []);
  return step.skip ?? blockers.find(({ code }) => code !== 'condition_false') ?? blockers[0];
}

function blockerOf({ isCheck, isItems }: Need, call: CallState, forWrite: boolean): CallFailure | undefined {
  if (isConditionFalse(call) && !isCheck) {
    return new CallFailure('condition_false', `Not run, because ${nameOf(call)} was skipped by a condition.`);
  }
  if (!gaveResult(call) && !(isItems && call.items)) return failedDependency(call);
  if (isCheck && call.items && !elementsOf(call).some(gaveResult)) {
    return new CallFailure('dependency_missing', `Not run: it needs ${call.tool}, and ${nameOf(call)} made no call.`);
  }
  if (forWrite ? isDegraded(call) : isCheck && call.outcome?.status === 'fallback') {
    return new CallFailure(
      'fallback_input',
      `Not run: it needs a real result of ${nameOf(call)}, which rests on a fallback value.`,
    );
  }
  return undefined;
}

/** The outcome of a `forEach` whose calls have all settled. */
export function joinedOutcome(id: string, usedFallback: boolean, state: RunState): Outcome {
  const calls = elementsOf(callOf(state, id)).filter((call) => !isConditionFalse(call));
  const taint = (calls.some(isDegraded) || usedFallback) && ({ fromFallback: true } as const);
  const failures = calls.filter((call) => !didItsJob(call));
  const cause = failures.find(({ outcome }) => outcome?.error?.code !== 'dependency_failed') ?? failures[0];
  if (!cause?.outcome) {
    return {
      status: calls.some(({ outcome }) => outcome?.status === 'fallback') ? 'fallback' : 'ok',
      attempts: 0,
      ...taint,
    };
  }
  const { code = 'internal', message = '' } = cause.outcome.error ?? {};
  const status = cause.outcome.status === 'unknown' ? 'unknown' : 'failed';
  return { status, error: { code, message: `Element ${cause.element?.index}: ${message}` }, attempts: 0, ...taint };
}

/** Every step down a chain names the first failure, since an added call has no answer of its own to show it. */
function failedDependency(call: CallState): CallFailure {
  const { status, error: { code, message = '' } = {} } = call.outcome!;
  if (code === 'dependency_failed') return new CallFailure(code, message);
  const verb =
    status === 'unknown'
      ? 'has an unknown outcome'
      : status === 'skipped' || status === 'denied'
        ? `was ${status}`
        : 'failed';
  return new CallFailure('dependency_failed', `Not run, because ${nameOf(call)} ${verb}: ${message}`);
}

export function usesFallback(step: Step, state: RunState): boolean {
  return step.needs.some(({ id }) => isDegraded(callOf(state, id)));
}

/** `item` is the current element, in a `forEach`. */
export function resolve(template: Template, state: RunState, maxBytes: number, item: Json = null): JsonObject {
  return fillTemplate(template, (reference) => readReference(reference, state, item), maxBytes);
}

const itemLists = new WeakMap<CallState, Json[]>();

/** The `.items` of a `forEach`.  */
function itemsOf(call: CallState): Json[] {
  if (!itemLists.has(call)) {
    const outcomes = elementsOf(call).map(({ outcome }) => outcome);
    const entryFor = (item: Json, index: number): Json => ({
      item,
      status: outcomes[index]!.status,
      result: outcomes[index]!.result ?? null,
    });
    itemLists.set(call, call.items!.map(entryFor));
  }
  return itemLists.get(call)!;
}

function readReference({ callId, source, path, text }: Reference, state: RunState, item: Json): Json | undefined {
  if (source === 'item') return whileResolving(text, () => readPath(item, path));
  const call = callOf(state, callId);
  if (source === 'items') return whileResolving(text, () => readPath(itemsOf(call), path));
  if (source === 'args') {
    const args = { ...call.args, ...call.lent };
    const name = /\.args\.([^.[]+)$/.exec(text)?.[1];
    // An optional argument that the other call did not get is left out here too.
    return name === undefined ? whileResolving(text, () => readPath(args, path)) : ownValue(args, name);
  }
  const result = call.outcome?.result;
  if (result === undefined) throw referenceFailure(text, 'that call finished, but its result could not be kept');
  return whileResolving(text, () => readPath(result, path));
}

/** What the model gave the step's lenders, as they received it. */
export function lentArguments(step: Step, tool: LinkedTool, state: RunState): JsonObject | undefined {
  if (step.lenders.length === 0) return undefined;
  const received = step.lenders.map((id) => callOf(state, id)).flatMap(({ args, lent }) => [args, lent]);
  return filterKeys<Json>(Object.assign({}, ...received), (name) => tool.lent.has(name));
}
