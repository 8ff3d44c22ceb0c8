import { ownValue, parseOrUndefined } from '../../util/json.js';

const WORDS: Record<string, string> = {
  true: 'true',
  True: 'true',
  false: 'false',
  False: 'false',
  null: 'null',
  None: 'null',
};
const CLOSING_QUOTES: Record<string, string> = { '"': '"', "'": "'", '“': '”', '＂': '＂' };
const PUNCTUATION: Record<string, string> = { '，': ',', '：': ':', '｛': '{', '｝': '}', '［': '[', '］': ']' };
const NUMBER = /-?\d[\d.eE+-]*/y;
const WORD = /[\p{L}_$][\p{L}\p{N}_$]*/uy;
const BEFORE_COLON = /\s*[:：]/y;

function matchAt(pattern: RegExp, text: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[0];
}

/** The index of the quote that closes the string at `start`, or -1. */
function endOfString(text: string, start: number): number {
  const [opening, closing] = [text[start], CLOSING_QUOTES[text[start]!]];
  for (let at = start + 1; at < text.length; at++) {
    if (text[at] === '\\') at++;
    else if (text[at] === closing) return at;
    // Inside curly quotes, another quote may be text or may be the real end.
    else if (opening === '“' && (text[at] === '“' || text[at] === '"')) return -1;
  }
  return -1;
}

/** An escape that JSON does not have stays, and so is refused: `C:\dir` and `\d` could each mean two things. */
const escaped = (inner: string): string =>
  inner.replace(/\\[^]|["\p{Cc}]/gu, (found) =>
    found === "\\'" ? "'" : found.length > 1 ? found : JSON.stringify(found).slice(1, -1),
  );

/**
 * The text as JSON, if it differs from that only in ways that have one reading: Python's literals and quotes, a raw line
 * break in a string, full-width punctuation, a bare key or a trailing comma. Nothing that is missing is made up.
 */
export function asStrictJson(text: string): string | undefined {
  const tokens: string[] = [];
  for (let at = 0; at < text.length;) {
    const char = PUNCTUATION[text[at]!] ?? text[at]!;
    if (CLOSING_QUOTES[char]) {
      const end = endOfString(text, at);
      if (end < 0) return undefined;
      tokens.push(`"${escaped(text.slice(at + 1, end))}"`);
      at = end + 1;
    } else if ('{}[]:,'.includes(char) || char.trim() === '') {
      if ('}]'.includes(char) && tokens.at(-1) === ',' && !'{['.includes(tokens.at(-2) ?? '{')) tokens.pop();
      if (char.trim()) tokens.push(char);
      at++;
    } else {
      const number = matchAt(NUMBER, text, at);
      const word = number ?? matchAt(WORD, text, at) ?? '';
      at += word.length;
      const token = number ?? (word && matchAt(BEFORE_COLON, text, at) ? `"${word}"` : ownValue(WORDS, word));
      // Without the space between them, `1 000` would become one number.
      if (token === undefined || !'{[:,'.includes(tokens.at(-1) ?? '{')) return undefined;
      tokens.push(token);
    }
  }
  const strict = tokens.join('');
  return parseOrUndefined(strict) === undefined ? undefined : strict;
}

/** The text itself if it is JSON, else its one reading as JSON. */
export const readableJson = (text: string): string | undefined =>
  parseOrUndefined(text) === undefined ? asStrictJson(text) : text;
