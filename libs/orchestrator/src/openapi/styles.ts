import { isPlainObject, type Json, type JsonObject } from '../util/json.js';

// How OpenAPI's `style` and `explode` write a value. All text is percent-encoded, so no value can end its own place.

/** How a value is written in a path, a query or a form. */
export interface Encoding {
  style?: string;
  explode?: boolean;
  isJson?: boolean;
}

const encode = (text: string): string => encodeURIComponent(text.toWellFormed());
export const asText = (value: Json): string => (typeof value === 'string' ? value : JSON.stringify(value));
const encoded = (value: Json): string => encode(asText(value));

/** A server or a proxy may decode `%2F`, even twice, before it resolves `..`, and Tomcat reads `..;` as that too. */
export const leavesItsPlace = (path: string): boolean =>
  /(?:^|[/\\]|%(?:25)*(?:2f|5c))(?:\.|%(?:25)*2e){1,2}(?:$|[/\\;?]|%(?:25)*(?:2f|5c|3b))/i.test(path);

const { isRawJSON } = JSON as unknown as { isRawJSON: (value: unknown) => boolean };

/** A long id is an object too. */
export const hasFields = (value: unknown): value is JsonObject => isPlainObject(value) && !isRawJSON(value);

function itemsOf(value: Json, explode: boolean): string[] {
  if (Array.isArray(value)) return value.map(encoded);
  if (!hasFields(value)) return [encoded(value)];
  return Object.entries(value).map(([key, field]) => encode(key) + (explode ? '=' : ',') + encoded(field));
}

export function inPath(name: string, given: Json, { style, explode = false, isJson }: Encoding): string {
  const value = isJson ? JSON.stringify(given) : given;
  const items = itemsOf(value, explode);
  if (style === 'label') return `.${items.join(explode ? '.' : ',')}`;
  if (style !== 'matrix') return items.join();
  const start = `;${encode(name)}=`;
  if (!explode) return start + items.join();
  return items.map((item) => (hasFields(value) ? ';' : start) + item).join('');
}

/** Pairs such as `a=1`, for a query or a form. */
export function asPairs(
  name: string,
  value: Json,
  { style = 'form', explode = style === 'form', isJson }: Encoding,
): string[] {
  const key = encode(name);
  if (isJson || !(Array.isArray(value) || hasFields(value)))
    return [`${key}=${isJson ? encode(JSON.stringify(value)) : value === null ? '' : encoded(value)}`];
  if (style === 'deepObject')
    return Object.entries(value).flatMap(([inner, field]) => asPairs(`${name}[${inner}]`, field, { style }));
  if (explode) return Array.isArray(value) ? value.map((item) => `${key}=${encoded(item)}`) : itemsOf(value, true);
  const delimiter = style === 'spaceDelimited' ? '%20' : style === 'pipeDelimited' ? '%7C' : ',';
  return [`${key}=${itemsOf(value, false).join().replaceAll(',', delimiter)}`];
}
