import { MAX_DEPTH } from '../../schema/arguments/parse-arguments.js';
import { alternativesOf, constantsOf, itemSchema, typesOf } from '../../schema/inspect.js';
import type { Filtered } from '../../schema/path/read.js';
import type { JsonSchema } from '../../schema/validator.js';
import type { Tool } from '../../tools/tool.js';
import type { CallRecord } from '../../types/call-record.js';
import type { CallFailure } from '../../types/errors.js';
import { formatPath, isObject, type Json, ownValue, type Path } from '../../util/json.js';
import { notedSizeOf } from '../../util/sizes.js';
import { cut } from '../../util/text.js';
import { type Reference, referenceFailure } from '../parse/references.js';
import type { HiddenValues } from './hidden-values.js';

// Whoever wrote a reference had not seen its value. So one that finds nothing, or too much, must not widen a call, and
// must not choose what a write changes.

const MOST_LISTED = 20;

/** For each step with a filter or a list that had nothing: what the model is told. It is a hint, and is not stored. */
export const notesOnNothing = new WeakMap<CallRecord, string>();

/** So that a large value that goes to many calls is looked through once. */
const soundFor = new WeakMap<object, JsonSchema>();

function formsAt(forms: JsonSchema[], key: string | number, root: JsonSchema): JsonSchema[] {
  return forms.flatMap((schema) => {
    const field =
      typeof key === 'number'
        ? itemSchema(schema, key)
        : (ownValue(schema.properties, key) ?? schema.additionalProperties);
    return isObject(field) ? alternativesOf(field, root) : [];
  });
}

const isNullable = (schema: JsonSchema): boolean =>
  !!(typesOf(schema)?.includes('null') || constantsOf(schema)?.includes(null));

/** The place of a `null` that its schema does not allow. Inside a value, one that has no declared type is passed on as it is. */
function strayNullIn(value: unknown, forms: JsonSchema[], root: JsonSchema, depth = 0): Path | undefined {
  if (depth > 0 && (depth > MAX_DEPTH || !forms.every(typesOf) || forms.length === 0)) return undefined;
  if (value === null) return forms.some(isNullable) ? undefined : [];
  for (const [key, part] of Array.isArray(value) ? value.entries() : Object.entries(isObject(value) ? value : {})) {
    const inner = typeof part === 'object' ? strayNullIn(part, formsAt(forms, key, root), root, depth + 1) : undefined;
    if (inner) return [key, ...inner];
  }
  return undefined;
}

/** Throws for a `null`, which would count as "not given", and for the empty list of a model's write. */
export function checkArgument(
  { text, isModels }: Reference,
  value: unknown,
  { path, tool, isWrite, note }: { path: Path; tool: Tool; isWrite: boolean; note?: string },
): void {
  if (typeof value !== 'object') return;
  const root = ownValue(tool.offered.properties, String(path[0])) ? tool.offered : tool.spec.parameters;
  const forms = path.reduce((outer, key) => formsAt(outer, key, root), alternativesOf(root, root));
  const [only] = forms.length === 1 && notedSizeOf(value) !== undefined ? forms : [];
  const stray = !(only && soundFor.get(value!) === only) && strayNullIn(value, forms, root);
  if (stray)
    throw referenceFailure(
      text,
      `it gives null for ${cut(formatPath([...path, ...stray]), 100)}, which is not declared nullable`,
    );
  if (only) soundFor.set(value!, only);
  if (isWrite && isModels && Array.isArray(value) && value.length === 0)
    throw referenceFailure(
      text,
      `it gives an empty list, so the write did not run. ${note ?? 'If that is meant, send []'}`,
    );
}

export function ambiguousChoice({ text }: Reference, candidates: Json[], hidden: HiddenValues): CallFailure {
  const all = `its filter has ${candidates.length} matches, and a write does not pick one by position`;
  return referenceFailure(
    text,
    `${all}. Choose one, and send its value. ${listed('The matches are', candidates, hidden)}`,
  );
}

export const describeUnmatched = ({ columns = [] }: Filtered, hidden: HiddenValues): string =>
  [
    'Its filter matched nothing',
    ...columns.map(([name, values]) => listed(`The values of ${name} are`, values, hidden)),
  ].join('. ');

function listed(what: string, values: Json[], hidden: HiddenValues): string {
  const shown = values.slice(0, MOST_LISTED).map((value) => hidden.shownPartOf(value));
  if (shown.includes(undefined)) return `${what} hidden by "show". To see them, fetch them again without it`;
  const more = values.length > MOST_LISTED ? ', …' : '';
  return `${what}: ${shown.map((value) => cut(JSON.stringify(value), 150)).join(', ')}${more}`;
}
