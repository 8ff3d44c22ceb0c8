import { StreamedObjects } from '../features/early-start/streamed-json.js';
import { isObject, parseOrUndefined } from '../util/json.js';

const isEmptyObject = (text: string): boolean => /^\s*\{\s*\}\s*$/.test(text);

/**
 * The text of a call's arguments, from the pieces that a server sent. Joined pieces that parse are never touched.
 * Otherwise a wrapping or a resend is undone, where that has one reading; if not, the loop refuses the text as it is.
 */
export function argumentText(pieces: readonly string[], mayBeCutOff: boolean): string {
  const joined = pieces.join('');
  // That `{}` may be the placeholder that some servers open with.
  if (mayBeCutOff && isEmptyObject(joined)) return '';
  return onlyObjectIn(joined) ?? (mayBeCutOff ? undefined : onlyObjectIn(withoutResends(pieces))) ?? joined;
}

/** Some servers send all of the text so far in each piece, or all of it again at the end. */
function withoutResends(pieces: readonly string[]): string {
  const real = pieces.length > 1 && isEmptyObject(pieces[0]!) ? pieces.slice(1) : pieces;
  const last = real.at(-1) ?? '';
  if (real.slice(0, -1).join('') === last) return last;
  return real.reduce((text, piece) => (piece.startsWith(text) ? piece : text + piece), '');
}

export function onlyObjectIn(written: string, layersLeft = 3): string | undefined {
  const text = written.trim();
  const value = parseOrUndefined(text);
  if (isObject(value)) return text;
  if (layersLeft === 0) return undefined;
  if (typeof value === 'string') return onlyObjectIn(value, layersLeft - 1);
  if (text.startsWith('```')) return onlyObjectIn(text.replace(/^```(?:json)?|```\}?$/gi, ''), layersLeft - 1);

  const [first] = text.startsWith('{') ? new StreamedObjects().push(text) : [];
  if (first === undefined || !isObject(parseOrUndefined(first))) return undefined;
  const rest = text.slice(first.length).trim();
  if (/^[\s}]*$/.test(rest)) return first;
  const second = onlyObjectIn(rest, layersLeft - 1);
  return isEmptyObject(first) || second === first ? second : undefined;
}
