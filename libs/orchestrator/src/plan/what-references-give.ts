import type { CallRecord } from '../core/call-record.js';
import type { CallFailure } from '../core/errors.js';
import { formatPath, type Json, ownValue, type Path } from '../core/json.js';
import { cut } from '../core/text.js';
import { alternativesOf, constantsOf, itemSchema, typesOf } from '../schema/inspect.js';
import type { Filtered } from '../schema/path/read.js';
import type { JsonSchema } from '../schema/validator.js';
import type { Tool } from '../tools/tool.js';
import type { HiddenValues } from './hidden-values.js';
import { type Reference, referenceFailure } from './references.js';

// Whoever wrote a reference had not seen its value. So one that finds nothing, or too much, must not widen a call, and
// must not choose what a write changes.

const MOST_LISTED = 20;

/** For each step with a filter or a list that had nothing: what the model is told. It is a hint, and is not stored. */
export const notesOnNothing = new WeakMap<CallRecord, string>();

function declaresNullAt(root: JsonSchema, path: Path): boolean {
  const fieldOf = (schema: JsonSchema, key: string | number): unknown =>
    typeof key === 'number'
      ? itemSchema(schema, key)
      : (ownValue(schema.properties, key) ?? schema.additionalProperties);
  return path
    .reduce(
      (all, key) => all.flatMap((schema) => alternativesOf(fieldOf(schema, key), root)),
      alternativesOf(root, root),
    )
    .some((schema) => typesOf(schema)?.includes('null') || constantsOf(schema)?.includes(null));
}

/** Throws for a `null`, which would count as "not given", and for the empty list of a model's write. */
export function checkArgument(
  { text, isModels }: Reference,
  value: unknown,
  { path, tool, isWrite, note }: { path: Path; tool: Tool; isWrite: boolean; note?: string },
): void {
  if (value === null && ![tool.offered, tool.spec.parameters].some((root) => declaresNullAt(root, path)))
    throw referenceFailure(text, `it gives null, and ${cut(formatPath(path), 100)} is not declared nullable`);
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
  if (shown.includes(undefined)) return `${what} hidden by "show"`;
  const more = values.length > MOST_LISTED ? ', …' : '';
  return `${what}: ${shown.map((value) => cut(JSON.stringify(value), 150)).join(', ')}${more}`;
}
