/** Keeps a map's entries in the order of their use, and forgets the least recently used past `most`. */
export function setMostRecent<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, most: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value!);
}
