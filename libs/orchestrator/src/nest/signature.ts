/** Strings and comments, whose brackets and commas do not count, and then the marks that do. */
const TOKENS = /(["'`])(?:\\.|(?!\1).)*\1|\/\*.*?\*\/|\/\/[^\n]*|\.\.\.|[()[\]{},=]/gs;

/**
 * The positions of the parameters that need no value: those with a default, and a rest parameter. `length` counts only
 * up to the first, so this reads the source. A method that a decorator has wrapped shows none.
 */
export function positionsWithDefaults(method: Function, count: number): Set<number> {
  const found = new Set<number>();
  let [depth, index] = [0, 0];
  for (const [token] of Function.prototype.toString.call(method).matchAll(TOKENS)) {
    if ('([{'.includes(token)) depth++;
    else if (')]}'.includes(token) && --depth === 0) break;
    else if (depth === 1 && token === ',') index++;
    else if (depth === 1 && (token === '=' || (token === '...' && index === count - 1))) found.add(index);
  }
  return found;
}
