/** `'phone'` is the international form, and mainland China's mobile numbers. */
export type PrivatePattern = 'email' | 'phone' | RegExp;
export type Kind = 'email' | 'phone' | 'private';

/** Where a private value stands in a text. */
export interface Span {
  start: number;
  end: number;
  kind: Kind;
  /** The value, if the text has it in another form. */
  value?: string;
  /** Only a part of the value is there, which other values may share. */
  isCut?: true;
}

/** Also the spaces and hyphens that do not break. */
const GAP = '[ \\u00a0\\u202f\\u3000\\u2010-\\u2013-]';
const DIGIT = '[\\d０-９]';
const MAINLAND = `(?:(?:[+＋]|00)?86${GAP}?)?[1１][3-9３-９]${DIGIT}(?:(?:${GAP}?${DIGIT}{4}){2}|(?:\\.\\d{4}){2})`;
const MARK = `(?:${GAP}|[./()])`;
// A number without gaps, or one of North America, has a known end, so an amount after it is no part of it.
// Any other may have ended after ten digits, so a wide gap such as ` - ` then ends it.
const INTERNATIONAL = `\\+(?:[1-9]\\d{9,14}|1(?:(?:${GAP}|[.()]){0,2}\\d){10}|[2-9](?:${MARK}{0,3}\\d){7,9}(?:${MARK}{0,2}\\d){0,5})`;

// Each starts only at the edge of a word, so that a long one is not read again from each of its characters.
const BUILT_IN = {
  email: /(?<![\w.%+\-À-ɏ])[\w.%+\-À-ɏ]+(?:'[\w.%+-]+)?(?:[@＠]|%40)(?:[a-z\d\-À-ɏ]{1,63}\.){1,8}[a-z]{2,24}/gi,
  phone: new RegExp(`(?<!${DIGIT})(?:${MAINLAND}|${INTERNATIONAL})(?!${DIGIT})`, 'g'),
};

export type Finder = (text: string, spans: Span[]) => void;

export function finderOf(pattern: PrivatePattern): Finder {
  const isBuiltIn = typeof pattern === 'string';
  const expression = isBuiltIn ? BUILT_IN[pattern] : new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, '')}g`);
  const kind = isBuiltIn ? pattern : 'private';
  return (text, spans) => {
    if (pattern === 'email' && !/[@＠]|%40/.test(text)) return;
    expression.lastIndex = 0;
    for (let match = expression.exec(text); match; match = expression.exec(text)) {
      if (match[0]) spans.push({ start: match.index, end: expression.lastIndex, kind });
      else expression.lastIndex += text.codePointAt(match.index)! > 0xffff ? 2 : 1;
      if (expression.lastIndex >= text.length) return;
    }
  };
}

/** A placeholder as it is issued, or as models copy it: escaped for Markdown, in Chinese brackets, or in none. */
export const PLACEHOLDER = /(\\?\[|【)?(?<![a-z])(email|phone|private)[:：]([a-z\d]{6})(?![a-z\d])(\\?\]|】)?/gi;

/** A pattern as JSON. */
export type SavedPattern = 'email' | 'phone' | [source: string, flags: string];

export const savedForm = (pattern: PrivatePattern): SavedPattern =>
  typeof pattern === 'string' ? pattern : [pattern.source, pattern.flags];
export const patternFrom = (saved: SavedPattern): PrivatePattern =>
  typeof saved === 'string' ? saved : new RegExp(...saved);
