import { parsePath, type ValuePath } from '../../schema/path/parse.js';
import type { IsPrivate } from '../../schema/path/probes.js';
import { readPath } from '../../schema/path/read.js';
import { isObject, type Json, type JsonObject, setOwn } from '../../util/json.js';
import { atOnce } from '../../util/pace.js';
import { listOf, messageOf } from '../../util/text.js';

/** It picks among elements, as `items[0]` and `[?@.size>5].id` do. */
export const isSelection = (field: string): boolean => /\[(?!\*?\])/.test(field);

export const pathOfSelection = (field: string): ValuePath => parsePath(/^[.[]/.test(field) ? field : `.${field}`);

/** What `show` keeps of a result. A field stays in its place, and a selection's value is given under its path. */
export function pickFields(
  result: Json,
  fields: readonly string[],
  isPrivate?: IsPrivate,
): { shown: Json; note?: string } {
  const selections = fields.filter(isSelection);
  if (selections.length === 0) return pickNamed(result, fields);
  const notes = new Set<string | undefined>();
  const selected = (value: Json, paths: string[]): JsonObject =>
    Object.fromEntries(
      paths.flatMap((field) => {
        try {
          return [[field, atOnce(readPath(value, pathOfSelection(field), {}, isPrivate))]];
        } catch (error) {
          return (notes.add(`"show" cannot give ${field}: ${messageOf(error)}.`), []);
        }
      }),
    );
  const { ofWhole = [], ofEach = [] } = Object.groupBy(selections, (field) =>
    Array.isArray(result) && !field.startsWith('[') ? 'ofEach' : 'ofWhole',
  );
  const names = fields.filter((field) => !isSelection(field));
  const { shown: named, note } = pickNamed(result, names);
  const each =
    Array.isArray(result) &&
    result.map((one, index) => ({
      ...(isObject(one) && ((named as Json[])[index] as JsonObject)),
      ...selected(one, ofEach),
    }));
  const rest = each ? names.length + ofEach.length > 0 && { '[*]': each } : isObject(named) && named;
  const shown = each && ofWhole.length === 0 ? each : { ...rest, ...selected(result, ofWhole) };
  return { shown, note: [note, ...notes].filter(Boolean).slice(0, 5).join(' ') || undefined };
}

/** Keeps only the named fields of a result, or of each element of a list. `a.b` reaches inside. */
function pickNamed(result: Json, fields: readonly string[]): { shown: Json; note?: string } {
  const paths = fields.map((field) => ({ field, rest: field.replace(/\[\*?\]/g, '').replace(/^\./, '') }));
  const found = new Set<string>();
  const keys = new Set<string>();

  function pick(value: Json, wanted: typeof paths, prefix: string): Json {
    if (Array.isArray(value)) return value.map((item) => pick(item, wanted, prefix));
    if (!isObject(value)) return value;
    const picked: JsonObject = {};
    for (const [key, child] of Object.entries(value)) {
      if (keys.size <= 40) keys.add(prefix + key);
      const whole = wanted.filter(({ rest }) => rest === key);
      const inner = wanted
        .filter(({ rest }) => rest.startsWith(`${key}.`))
        .map(({ field, rest }) => ({ field, rest: rest.slice(key.length + 1) }));
      for (const { field } of whole.length ? [...whole, ...inner] : []) found.add(field);
      if (whole.length || inner.length)
        setOwn(picked, key, whole.length ? child : pick(child, inner, `${prefix}${key}.`));
    }
    return picked;
  }

  const shown = pick(result, paths, '');
  const missing = fields.filter((field) => !found.has(field));
  if (missing.length === 0 || keys.size === 0) return { shown };
  return { shown, note: `"show" found no ${listOf(missing)}. The fields are: ${listOf(keys)}.` };
}
