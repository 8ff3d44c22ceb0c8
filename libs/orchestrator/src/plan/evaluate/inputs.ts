import type { ValuePath } from '../../schema/path/parse.js';
import { type Filtered, readPath } from '../../schema/path/read.js';
import { pathFailure } from '../../schema/path/select.js';
import type { Tool } from '../../tools/tool.js';
import {
  callOf,
  type CallRecord,
  type CallRecords,
  elementsOf,
  gaveResult,
  isConditionFalse,
  isPartial,
  isTurnedDown,
} from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { filterKeys, type Json, type JsonObject, ownValue } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { cut } from '../../util/text.js';
import type { Reference } from '../parse/references.js';
import { isWrite, type Need, type Step } from '../step.js';

export const isDegraded = ({ outcome }: CallRecord): boolean =>
  outcome?.status === 'fallback' || !!outcome?.fromFallback;
/** A write that fell back did not happen, and the writes after it count on it. */
export const didItsJob = (call: CallRecord): boolean =>
  EFFECTS[call.effect].isWrite ? call.outcome?.status === 'ok' : gaveResult(call);
const nameOf = ({ step, tool, element }: CallRecord): string =>
  `${cut(step ?? tool, 100)}${element ? `[${element.index}]` : ''}`;

/** Why a step whose dependencies have all settled must be skipped, if it must. A failure outranks a false condition. */
export function findBlocker(step: Step, calls: CallRecords): CallFailure | undefined {
  if (step.gates.length + step.needs.length === 0) return step.skip;
  const { parent } = callOf(calls, step.id);
  const isOpen = (gate: CallRecord): boolean =>
    didItsJob(gate) ||
    isConditionFalse(gate) ||
    (gate.element !== undefined && gate.parent === parent && isTurnedDown(gate));
  const closedGate = step.gates.map((id) => callOf(calls, id)).find((gate) => !isOpen(gate));
  if (closedGate) return failedDependency(closedGate);
  const blockers = step.needs.flatMap((need) => blockerOf(need, callOf(calls, need.id), isWrite(step)) ?? []);
  return step.skip ?? blockers.find(({ code }) => code !== 'condition_false') ?? blockers[0];
}

function blockerOf({ isCheck, isItems }: Need, call: CallRecord, forWrite: boolean): CallFailure | undefined {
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

/** Every step down a chain names the first failure, since an added call has no answer of its own to show it. */
function failedDependency(call: CallRecord): CallFailure {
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

export function usesFallback(step: Step, calls: CallRecords): boolean {
  return step.needs.some(({ id }) => isDegraded(callOf(calls, id)));
}

const itemLists = new WeakMap<CallRecord, Json[]>();

/** The `.items` of a `forEach`.  */
function itemsOf(call: CallRecord): Json[] {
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

/** `item` is the current element, in a `forEach`. */
export function* readReference(
  reference: Reference,
  calls: CallRecords,
  item: Json,
  filtered: Filtered,
): Pausable<Json | undefined> {
  const { callId, source, path, text } = reference;
  const call = source === 'item' ? undefined : callOf(calls, callId);
  if (source === 'input') return yield* readInput(call!, path);
  const args = source === 'args' ? { ...call!.args, ...call!.lent } : undefined;
  const name = args && /\.args\.([^.[]+)$/.exec(text)?.[1];
  // An optional argument that the other call did not get is left out here too.
  if (name !== undefined) return ownValue(args, name);

  const root = !call ? item : source === 'items' ? itemsOf(call) : (args ?? call.outcome?.result);
  if (root === undefined) throw pathFailure('that call finished, but its result could not be kept');
  const value = yield* readPath(root, path, filtered, reference.isPrivate);
  const sources = source === 'items' ? elementsOf(call!) : source === 'result' ? [call!] : [];
  if (sources.some(isPartial) && holdsNull(value))
    throw pathFailure('some fields of that result could not be read, so a null in it does not mean "empty"');
  return value;
}

const holdsNull = (value: Json | undefined): boolean =>
  typeof value === 'object' && (value === null || Object.values(value).some(holdsNull));

/** The path was checked against the workflow's parameters at boot, so what it does not find is optional, and was left out. */
function* readInput({ args, validated = args! }: CallRecord, path: ValuePath): Pausable<Json | undefined> {
  try {
    return yield* readPath(validated, path);
  } catch (error) {
    const isLeftOut =
      path.every(({ isSingular }) => isSingular) || ownValue(validated, nameOfFirst(path)) === undefined;
    if (!(error instanceof CallFailure) || !isLeftOut) throw error;
    return undefined;
  }
}

const nameOfFirst = ([first]: ValuePath): string => (first?.selectors[0] as { name?: string } | undefined)?.name ?? '';

/** What the model gave the step's lenders, as they received it. */
export function lentArguments(step: Step, tool: Tool, calls: CallRecords): JsonObject | undefined {
  if (step.lenders.length === 0) return undefined;
  const received = step.lenders.map((id) => callOf(calls, id)).flatMap(({ args, lent }) => [args, lent]);
  return filterKeys<Json>(Object.assign({}, ...received), (name) => tool.lent.has(name));
}
