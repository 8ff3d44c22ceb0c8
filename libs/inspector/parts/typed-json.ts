/** JSON as a person typed it. A number that JavaScript would round, such as a long id, is refused. */
export function parseTyped(text: string, what: string): unknown {
  try {
    return JSON.parse(text, (_key, value) => {
      if (Math.abs(typeof value === 'number' ? value : 0) <= Number.MAX_SAFE_INTEGER) return value;
      throw new Error('a number has too many digits to stay exact, so put it in quotes');
    });
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${(error as Error).message}.`, { cause: error });
  }
}

/** For a result, which may be plain words. */
export const jsonOrText = (text: string, what: string): unknown =>
  /^\s*(?:[[{"]|(?:true|false|null|-?(?:0|[1-9]\d{0,14})(?:\.\d+)?)\s*$)/.test(text) ? parseTyped(text, what) : text;
