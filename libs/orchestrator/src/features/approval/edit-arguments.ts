import { invalidArguments } from '../../schema/arguments/problems.js';
import { repair } from '../../schema/arguments/repair.js';
import { validatedAsJson } from '../../schema/arguments/validated.js';
import { fieldNamesOf } from '../../tools/depends-on.js';
import type { Tool } from '../../tools/tool.js';
import type { CallRecord, ResolvedCall } from '../../types/call-record.js';
import { deepCopy, filterKeys, isSameJson, type Json, type JsonObject, ownValue, setOwn } from '../../util/json.js';
import { fingerprintOf, validatedFingerprintOf } from '../writes/ledger/sameness.js';

/** A call as its approver has changed it. */
export interface Edit extends ResolvedCall {
  /** The names of the arguments that differ from what the approval showed. */
  changed: string[];
}

/**
 * An approval shows the arguments after defaults and transforms, and an edit is in that form too. What runs has always
 * come out of the schema: a transform may tidy an edited value, as by trimming it, and for one that converts it, as from
 * yuan to cents, the value is found that gives the edited one. It throws a `CallFailure` for arguments that cannot be.
 */
export async function editOf(tool: Tool, record: CallRecord, given: JsonObject): Promise<Edit | undefined> {
  const shown = record.validated ?? record.args!;
  const fixed = fixedNamesOf(tool);
  const isChanged = (name: string): boolean =>
    !isSameJson(ownValue(shown, name), ownValue(given, name)) &&
    (Object.hasOwn(given, name) || !tool.boundNames.has(name));
  const changed = [...new Set([...Object.keys(shown), ...Object.keys(given)])].filter(isChanged);
  if (changed.length === 0) return undefined;
  const bound = changed.filter((name) => fixed.has(name));
  if (bound.length > 0)
    throw invalidArguments(
      bound.map((name) => ({ path: [name], message: 'is bound to another call, and cannot change' })),
    );

  const before = await transformed(tool, record.args!).catch((): JsonObject => ({}));
  const sent = { ...record.args! };
  for (const name of changed) {
    if (!Object.hasOwn(given, name)) delete sent[name];
    else setOwn(sent, name, sentForm(given[name]!, ownValue(record.args, name), ownValue(shown, name)));
  }
  const { args, problems } = repair(sent, tool.spec.parameters);
  if (problems.length > 0) throw invalidArguments(problems);
  const once = await transformed(tool, args);
  const differing = changed.filter((name) => Object.hasOwn(given, name) && !isSameValue(once[name], given[name]!));
  const again = { ...args, ...filterKeys(once, (name) => differing.includes(name)) };
  const twice = await transformed(tool, again).catch((): JsonObject => ({}));
  const converted = differing.filter(
    (name) => !isSameJson(once[name], twice[name]) || (typeof given[name] === 'number' && sent[name] !== given[name]),
  );
  refuseConverted(converted);

  // A default that is new each time, such as an id, stays. A value that the schema derives from others follows them.
  const isMadeUp = (name: string): boolean => !changed.includes(name) && !isSameJson(before[name], shown[name]);
  const validated = { ...once, ...filterKeys(shown, isMadeUp) };
  const resolved = { args, lent: record.lent, fingerprint: fingerprintOf(tool, args, record.lent) };
  return { ...resolved, validated, validatedFingerprint: validatedFingerprintOf(tool, resolved, validated), changed };
}

/** The edited value would reach the method as it is, though no request could give that. */
export function refuseConverted(names: string[]): void {
  const message =
    'is converted on its way to the method, so a changed value cannot be checked. Deny the call, with a reason';
  if (names.length > 0) throw invalidArguments(names.map((name) => ({ path: [name], message })));
}

/** 0.07 yuan times 100 is not quite 7. */
const isSameValue = (made: Json | undefined, edited: Json): boolean =>
  isSameJson(typeof made === 'number' ? Number(made.toPrecision(15)) : made, edited);

/** A guess at what must be sent to get `edited`, given that `sent` became `shown`. The schema then confirms it. */
function sentForm(edited: Json, sent: Json | undefined, shown: Json | undefined): Json {
  if (
    typeof edited === 'number' &&
    typeof sent === 'number' &&
    typeof shown === 'number' &&
    sent &&
    shown &&
    sent !== shown
  )
    return Number(((edited * sent) / shown).toPrecision(15));
  return Array.isArray(edited) && typeof sent === 'string'
    ? edited.map((item) => String(item as string)).join()
    : edited;
}

/** A prerequisite was run for the old values of the arguments that it shares, too. */
function fixedNamesOf({ boundNames, links }: Tool): Set<string> {
  return new Set([...boundNames, ...links.flatMap(({ tool }) => fieldNamesOf(tool.offered))]);
}

async function transformed({ validator }: Tool, args: JsonObject): Promise<JsonObject> {
  const checked = await validator.validate(deepCopy(args));
  if (checked.problems) throw invalidArguments(checked.problems);
  return validatedAsJson(validator.transformed?.(args) ?? checked.value, args);
}
