import { CallFailure } from '../core/errors.js';
import { cut } from '../core/text.js';
import { closingBracket, parsePath, type ValuePath } from './path.js';

const MAX_REFERENCE_CHARS = 1_000;

export interface Reference {
  /** The id of the call that is read. */
  callId: string;
  source: 'result' | 'args';
  path: ValuePath;
  /** As it was written, for error messages. */
  text: string;
}

export interface CallNames {
  /** The id of the one call that has this name. Throws if there is none, or several. */
  resolve(name: string): string;
  has(name: string): boolean;
}

export function referenceFailure(text: string, reason: string): CallFailure {
  return new CallFailure('invalid_reference', `Cannot resolve ${cut(text, 200)}: ${reason}.`);
}

/** Runs `read`, and puts the reference in front of the reason for any failure. */
export function explained<T>(text: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof CallFailure ? referenceFailure(text, error.message) : error;
  }
}

/** Splits text into literal pieces and references. Other `${...}` text stays literal, and `$${` gives `${`. */
export function splitReferences(text: string, names: CallNames): (string | Reference)[] {
  const parts: (string | Reference)[] = [];
  const opening = /\$\$\{|\$\{\s*([^\s${}[\]]*)/g;
  let literal = '';
  let at = 0;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [start, head] = match;
    literal += text.slice(at, match.index);
    const reference = head === undefined ? undefined : readReference(text, match.index, start, head, names);
    if (reference) {
      if (literal) parts.push(literal);
      parts.push(reference);
      literal = '';
      opening.lastIndex = match.index + reference.text.length;
    } else {
      literal += head === undefined ? '${' : start;
    }
    at = opening.lastIndex;
  }
  literal += text.slice(at);
  return literal || parts.length === 0 ? [...parts, literal] : parts;
}

function readReference(
  text: string,
  index: number,
  start: string,
  head: string,
  names: CallNames,
): Reference | undefined {
  // A tool's name may hold dots, so the name is all that comes before `.result`.
  const words = head.slice(0, MAX_REFERENCE_CHARS).split('.');
  const nameLength = words.indexOf('result', 1);
  if (nameLength < 0) {
    const name = words
      .slice(0, 8)
      .map((_, last) => words.slice(0, last + 1).join('.'))
      .find((prefix) => names.has(prefix));
    if (name === undefined) return undefined;
    const rest = head.slice(name.length);
    throw referenceFailure(
      `\${${head}}`,
      `".result" is missing. Write \${${name}.result${cut(rest, 100)}}, or $\${ for the literal text`,
    );
  }

  const name = words.slice(0, nameLength).join('.');
  const window = text.slice(index, index + MAX_REFERENCE_CHARS);
  const pathStart = start.length - head.length + `${name}.result`.length;
  const end = closingBrace(window, pathStart);
  if (end < 0) throw referenceFailure(window, `it is not closed, or is over ${MAX_REFERENCE_CHARS} characters long`);
  const written = window.slice(0, end + 1);
  return explained(written, () => ({
    callId: names.resolve(name),
    source: 'result',
    path: parsePath(window.slice(pathStart, end)),
    text: written,
  }));
}

function closingBrace(text: string, from: number): number {
  for (let at = from; at < text.length; at++) {
    if (text[at] === '}') return at;
    if (text[at] === '[') at = closingBracket(text, at);
    if (at < 0) break;
  }
  return -1;
}
