/** A browser may refuse storage, or have none left. The page then only forgets. */
export function remembered<T>(
  storage: 'localStorage' | 'sessionStorage',
  name: string,
): { get(): T | undefined; set(value: T): void } {
  const key = `${location.pathname} ${name}`;
  return {
    get() {
      try {
        return JSON.parse(window[storage].getItem(key)!) ?? undefined;
      } catch {
        return undefined;
      }
    },
    set(value) {
      try {
        window[storage].setItem(key, JSON.stringify(value));
      } catch {
        // See above.
      }
    },
  };
}
