import type { CallRecord, ResolvedCall } from '../core/call-record.js';
import { deepCopy, filterKeys, isSameJson, type JsonObject, ownValue } from '../core/json.js';
import { invalidArguments } from '../schema/problems.js';
import { repair } from '../schema/repair.js';
import { validatedAsJson } from '../schema/validated.js';
import { fieldNamesOf } from '../tools/depends-on.js';
import type { Tool } from '../tools/tool.js';
import { fingerprintOf, validatedFingerprintOf } from './ledger/sameness.js';

/** A call as its approver has changed it. */
export interface Edit extends ResolvedCall {
  /** The names of the arguments that differ from what the approval showed. */
  changed: string[];
}

/**
 * An approval shows the arguments after defaults and transforms, and an edit is in that form too. So a transform may tidy an
 * edited value, as by trimming it, but one that would convert it again, as from yuan to cents, does not apply.
 * It throws a `CallFailure` for arguments that cannot be.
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

  const ofChanged = (values: JsonObject): JsonObject => filterKeys(values, (name) => changed.includes(name));
  const others = (values: JsonObject): JsonObject => filterKeys(values, (name) => !changed.includes(name));
  const { args, problems } = repair({ ...others(record.args!), ...ofChanged(given) }, tool.spec.parameters);
  if (problems.length > 0) throw invalidArguments(problems);
  const once = await transformed(tool, args);
  const twice = await transformed(tool, { ...args, ...ofChanged(once) }).catch((): JsonObject => ({}));
  const converts = (name: string): boolean => Object.hasOwn(args, name) && !isSameJson(once[name], twice[name]);
  const validated = { ...once, ...others(shown), ...filterKeys(ofChanged(args), converts) };

  const resolved = { args, lent: record.lent, fingerprint: fingerprintOf(tool, args, record.lent) };
  return { ...resolved, validated, validatedFingerprint: validatedFingerprintOf(tool, resolved, validated), changed };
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
