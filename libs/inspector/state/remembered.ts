/** What a browser refused to store, or had no room for. It lasts until a reload. */
const unsaved = new Map<string, unknown>();

export function remembered<T>(
  storage: 'localStorage' | 'sessionStorage',
  name: string,
): { get(): T | undefined; set(value: T): void } {
  const key = `${location.pathname} ${name}`;
  return {
    get() {
      try {
        return (unsaved.get(key) ?? JSON.parse(window[storage].getItem(key)!) ?? undefined) as T | undefined;
      } catch {
        return undefined;
      }
    },
    set(value) {
      try {
        window[storage].setItem(key, JSON.stringify(value));
        unsaved.delete(key);
      } catch {
        unsaved.set(key, value);
      }
    },
  };
}
