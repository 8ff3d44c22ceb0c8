import { isObject, type Json, type JsonObject, setOwn } from '../core/json.js';
import { listOf } from '../core/text.js';

/** Keeps only the named fields of a result, or of each element of a list. `a.b` reaches inside. */
export function pickFields(result: Json, fields: readonly string[]): { shown: Json; note?: string } {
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
