import { orUndefined } from '../../util/text.js';
import { regExp } from '../json-schema.js';

/** What JavaScript would read as something else, without an error. */
const MISREAD = /\[:[a-z]+:\]|&&|\\[AZzhHRXQEGKae]|\\[pP](?!\{)|\\x\{|\(\?[a-zA-Z]/;

/** A pattern of another language's, in JavaScript's form. `undefined` if it has none that surely means the same. */
export function portablePattern(pattern: unknown): string | undefined {
  if (typeof pattern !== 'string' || /^\/.*\/[a-z]*$/.test(pattern)) return undefined;
  const anchors: Record<string, string> = { '\\A': '^', '\\Z': '$', '\\z': '$', '(?P<': '(?<' };
  const translated = pattern.replace(/\\.|\(\?P</g, (token) => anchors[token] ?? token);
  const isKnown = !MISREAD.test(translated.replaceAll('\\\\', '')) && orUndefined(() => regExp(translated));
  return isKnown ? translated : undefined;
}
