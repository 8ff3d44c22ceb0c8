import { closingBracket, parsePath, type ValuePath } from '../../schema/path/parse.js';
import type { IsPrivate } from '../../schema/path/probes.js';
import { CallFailure } from '../../types/errors.js';
import { cut, orUndefined } from '../../util/text.js';

const MAX_REFERENCE_CHARS = 1_000;
const UP_TO_FIRST_BRACE = /\$\{(?:(?!\$\{)[^}]){0,1000}\}?/;

export interface Reference {
  /** The id of the call that is read. Empty for `item`, the current element of a `forEach`. `input` is a workflow's own `${args}`. */
  callId: string;
  source: 'result' | 'args' | 'items' | 'item' | 'input';
  path: ValuePath;
  /** As it was written, for error messages. */
  text: string;
  isModels?: boolean;
  isPrivate?: IsPrivate;
}

/** Who wrote some arguments, which decides what in their text is a reference. */
export type Author =
  /** Only a program has the escape `$${`. To a model, that is a dollar sign and what follows it. */
  | { is: 'program'; /** The id of the workflow's call, whose steps these are. */ workflow?: string }
  /** `hasSeen` tells of a reference that stands in a result or in a user's message, so that the model only copies it. */
  | { is: 'model'; hasSeen(reference: string): boolean; isPrivate?: IsPrivate }
  /** A caller who knows nothing of references. */
  | { is: 'client' };

export interface CallNames {
  author: Author;
  /** The id of the one call that has this name. Throws if there is none, or several. */
  resolve(name: string): string;
  has(name: string): boolean;
  isForEach(name: string): boolean;
  isTool(name: string): boolean;
  /** In a plan, `${item}` is either the current element or a mistake. Elsewhere it is plain text. */
  item?: 'bound' | 'unbound';
}

export function referenceFailure(text: string, reason: string): CallFailure {
  return new CallFailure('invalid_reference', `Cannot resolve ${cut(text, 200)}: ${reason}.`);
}

/** Runs `read`, and puts the reference in front of the reason for any failure. */
export function whileResolving<T>(text: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof CallFailure ? referenceFailure(text, error.message) : error;
  }
}

/** Splits text into references, and the pieces between them. Any other `${...}` stays as it is. */
export function splitReferences(text: string, names: CallNames): (string | Reference)[] {
  const parts: (string | Reference)[] = [];
  const opening = names.author.is === 'program' ? /\$\$\{|\$\{\s*([^\s${}[\]]*)/g : /\$\{\s*([^\s${}[\]]*)/g;
  let literal = '';
  let at = 0;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [start, head] = match;
    literal += text.slice(at, match.index);
    const reference = head === undefined ? undefined : parseReference(text, match.index, start, head, names);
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

const unspaced = (reference: string): string => reference.replace(/\s+/g, '');

/** All that looks like a reference in a text, in a form that is the same however it is spaced. */
export function likelyReferences(text: string): string[] {
  return (text.match(new RegExp(UP_TO_FIRST_BRACE, 'g')) ?? []).map(unspaced);
}

/** Whether what starts `window` only copies someone else's words. */
function isCopied(text: string, window: string, { author, item }: CallNames): boolean {
  if (author.is !== 'model') return false;
  const [written] = UP_TO_FIRST_BRACE.exec(window)!;
  // Much code has `${item.id}` in it. As a whole value in a `forEach`, it is still the element.
  const isElement = item === 'bound' && written === text && /^\$\{\s*item\b/.test(written);
  return !isElement && author.hasSeen(unspaced(written));
}

function parseReference(
  text: string,
  index: number,
  start: string,
  head: string,
  names: CallNames,
): Reference | undefined {
  const window = text.slice(index, index + MAX_REFERENCE_CHARS);
  if (!head || isCopied(text, window, names)) return undefined;
  const target = targetOf(head, names);
  if (!target) return undefined;
  const { name, source } = target;
  const pathStart =
    start.length - head.length + (source === 'item' || source === 'input' ? name : `${name}.${source}`).length;
  const end = closingBrace(window, pathStart);
  // Code is full of such text: `${response.result.id}`.
  const isInProse = !names.item && text.trim().length !== end + 1;
  if (isInProse && !names.has(name) && !names.isTool(name) && !/^tool_\d+$/.test(name)) return undefined;
  if (end < 0) throw referenceFailure(window, `it is not closed, or is over ${MAX_REFERENCE_CHARS} characters long`);
  const written = window.slice(0, end + 1);
  return whileResolving(written, () => ({
    callId: source === 'item' ? '' : source === 'input' ? workflowOf(names)! : names.resolve(name),
    source,
    path: parsePath(window.slice(pathStart, end)),
    text: written,
    ...(names.author.is === 'model' && { isModels: true, isPrivate: names.author.isPrivate }),
  }));
}

const workflowOf = ({ author }: CallNames): string | undefined =>
  author.is === 'program' ? author.workflow : undefined;

/** What the start of a `${...}` names, if it is a reference at all. */
function targetOf(head: string, names: CallNames): { name: string; source: Reference['source'] } | undefined {
  const words = head.slice(0, MAX_REFERENCE_CHARS).split('.');
  const [first = ''] = words;
  const fail = (reason: string): CallFailure =>
    referenceFailure(`\${${head}}`, names.author.is === 'program' ? `${reason}, or $\${ for the literal text` : reason);
  if (first === 'item' && names.item === 'bound') return { name: first, source: 'item' };
  if (first === 'args' && workflowOf(names)) return { name: first, source: 'input' };
  if (words[1] === 'items' && names.isForEach(first)) return { name: first, source: 'items' };

  // A tool's name may hold dots, so the name is all that comes before `.result`.
  const nameLength = words.indexOf('result', 1);
  if (nameLength > 0) return { name: words.slice(0, nameLength).join('.'), source: 'result' };
  const prefixes = words.slice(0, 8).map((_, last) => words.slice(0, last + 1).join('.'));
  const name = prefixes.find((prefix) => names.has(prefix));
  if (name !== undefined)
    throw fail(`".result" is missing. Write \${${name}.result${cut(head.slice(name.length), 100)}}`);
  if (first === 'item' && names.item) throw fail('this step has no list to take an item from. Give it "forEach"');
  return undefined;
}

/** A whole value that the model may have copied, and may as well mean as a reference. A write cannot go by a guess. */
export function refuseIfCopiedOrMeant(text: string, names: CallNames): void {
  if (names.author.is !== 'model' || !text.trimStart().startsWith('${')) return;
  const asOwn: CallNames = { ...names, author: { is: 'model', hasSeen: () => false } };
  const parts = orUndefined(() => splitReferences(text.trim(), asOwn));
  if (parts?.length === 1 && typeof parts[0] === 'object')
    throw referenceFailure(
      text,
      'the same text is in a result or a message, so it may be a copy. Send the value itself',
    );
}

const MISWRITTEN =
  /^(?:\$|\{\{? ?)?(([\p{L}\p{N}_-]+)(\.result|\.items|(?<=^\W*item)(?=\.))(?:[.[][^{}]*?)?)(?: ?\}\}?)?$/u;

/** `{{user.result.id}}` or a bare `user.result.id` would reach the tool as text, which nobody means. */
export function refuseMiswritten(text: string, names: CallNames): void {
  const argument = workflowOf(names) && /^(?:\$|\{\{? ?)?(args\.[^\s{}]+)(?: ?\}\}?)?$/.exec(text)?.[1];
  if (argument) throw referenceFailure(text, `a reference is written \${${argument}}`);
  const [, inner, name = '', source] = (text.length <= MAX_REFERENCE_CHARS && MISWRITTEN.exec(text)) || [];
  // A bare `item.pdf` may be just that.
  const isMeant = source ? names.has(name) : names.item === 'bound' && inner !== text;
  if (inner && isMeant) throw referenceFailure(text, `a reference is written \${${inner}}`);
}

function closingBrace(text: string, from: number): number {
  for (let at = from; at < text.length; at++) {
    if (text[at] === '}') return at;
    if (text[at] === '[') at = closingBracket(text, at);
    if (at < 0) break;
  }
  return -1;
}
