import { setOwn } from '../../util/json.js';

/** Node's parser and qs both drop the values after these, without a word. */
export const MOST_QUERY_VALUES = 1_000;

export const encoded = (value: unknown): string => encodeURIComponent(String(value).toWellFormed());

/** As a client writes them. Different values make different addresses, since a cache keys on those. */
export function queryPairsOf(query: Record<string, unknown>): string[] {
  const pairsOf = (key: string, value: unknown): string[] => {
    if (typeof value !== 'object' || value === null) return [`${key}=${encoded(value ?? '')}`];
    const entries = Object.entries(value);
    if (entries.length === 0) return [`${key}[]`];
    const isRepeated = Array.isArray(value) && value.length > 1 && value.every((item) => typeof item === 'string');
    return entries.flatMap(([name, item]) => pairsOf(isRepeated ? key : `${key}[${encoded(name)}]`, item));
  };
  return Object.entries(query).flatMap(([name, value]) => pairsOf(encoded(name), value));
}

const textsIn = (value: unknown): string[] =>
  typeof value === 'object' && value !== null
    ? Object.values(value).flatMap(textsIn)
    : [String((value as string | undefined) ?? '').toWellFormed()].filter(Boolean);

/**
 * An address holds only text, so `false`, a list of one and an object may not come out of it as they went in. This puts
 * them back, except where middleware has changed or removed what was sent.
 */
export function restoreValues(request: any, part: 'query' | 'params', placed: Record<string, unknown>): void {
  const lost = Object.entries(placed).filter(([, value]) => typeof value !== 'string');
  if (lost.length === 0) return;
  const arrived: Record<string, unknown> = { ...request[part] };
  for (const [name, value] of lost) {
    const keys = Object.keys(arrived).filter((key) => key === name || key.startsWith(`${name}[`));
    const texts = textsIn(keys.map((key) => arrived[key]));
    if (keys.length === 0 || JSON.stringify(texts) !== JSON.stringify(textsIn(value))) continue;
    for (const key of keys) delete arrived[key];
    setOwn(arrived, name, structuredClone(value));
  }
  // Express has a getter there.
  Object.defineProperty(request, part, { value: arrived, writable: true, configurable: true, enumerable: true });
}
