import type { Masks } from './masks.js';
import { PLACEHOLDER } from './patterns.js';
/** A piece of text can be cut after any character but these, of which placeholders and the starts of links are made. */
const UNFINISHED = /[!-~【：]/;
const TOKEN = new RegExp(
  String.raw`${PLACEHOLDER.source}|(\]\(<?|<(?=https?:|//)|(?:src|srcset|href|action|style|poster|data)=\\?["'])|(//|www\.|mailto:|\w\.[a-z]{2,24}[/?#])|\\.|[\s()>"'，。；！？、]`,
  'gi',
);
/** What follows a placeholder that is the start of a host's name. */
const REST_OF_HOST = /[\w.-]{0,63}\.[a-z]{2}/y;

const inJson = (value: string): string => JSON.stringify(value).slice(1, -1);

/** The value of a match of `PLACEHOLDER`, with a bracket that was not its own. */
function restored(
  masks: Masks,
  [whole, open = '', , id, close = '']: string[],
  written: (value: string) => string,
): string {
  const value = masks.valueFor(id!);
  if (value === undefined) return whole!;
  const text = written(value);
  return open && close ? text : open + text + close;
}

/** As `PLACEHOLDER`, in a call's arguments, where it may also be encoded for a URL. */
const IN_JSON = /(\[|【|%5B)?(?<![ac-z])(email|phone|private)(?:[:：] ?|%3A)([a-z\d]{6})(?![a-z\d])(\]|】|%5D)?/gi;

/** A placeholder that is a whole value, and neither a key nor in a string. */
const WHOLE_VALUE = /(?<=[:,[]\s{0,99})"\[(?:phone|private):([a-z\d]{6})\]"(?=\s*[,\]}])/g;

export function restoreArguments(masks: Masks, given: string): string {
  const json = given.replace(WHOLE_VALUE, (whole, id: string) => masks.scalarFor(id) ?? whole);
  return json.replace(IN_JSON, (...match) => {
    const [, open, , , , at] = match as [string, string | undefined, string, string, string, number];
    const isInFilter = /= ?'$/.test(json.slice(Math.max(0, at - 3), at));
    const quoted = (value: string): string => (isInFilter ? value.replace(/['\\]/g, '\\$&') : value);
    return restored(masks, match as string[], (value) =>
      open?.startsWith('%') ? encodeURIComponent(value.toWellFormed()) : inJson(quoted(value)),
    );
  });
}

/** The first that has brackets, and that the run has not issued. */
export function unissuedIn(masks: Masks, text: string): string | undefined {
  for (const [whole, open, , id, close] of text.matchAll(IN_JSON))
    if (open && close && masks.valueFor(id!) === undefined) return whole;
  return undefined;
}

/** Gives the part of a stream that has no placeholder cut in two, and keeps the rest for the next piece. */
export class Uncut {
  private held = '';

  /** Arguments are of use only once an object of theirs is whole. */
  constructor(private readonly isArguments: boolean) {}

  add(piece: string): string {
    let end = piece.length;
    while (end > 0 && (this.isArguments ? piece[end - 1] !== '}' : UNFINISHED.test(piece[end - 1]!))) end--;
    const whole = end > 0 ? this.held + piece.slice(0, end) : '';
    this.held = end > 0 ? piece.slice(end) : this.held + piece;
    return whole;
  }

  rest(): string {
    const { held } = this;
    this.held = '';
    return held;
  }
}

/** Restores a reply's text, piece by piece. A link is left as it is: a browser would send its values to someone else's server. */
export class TextRestorer {
  /** The word so far is a link. */
  private isInWord = false;
  /** Chinese punctuation has followed that link, with no space after it. */
  private isPastLink = false;
  /** What closes the Markdown or HTML link that is open, innermost last. */
  private readonly closers: string[] = [];

  constructor(
    private readonly masks: Masks,
    private readonly isJson: boolean,
  ) {}

  /** `text` must come from an `Uncut`, or be whole. */
  restore(text: string): string {
    const { closers } = this;
    return text.replace(TOKEN, (...match) => {
      const [token, , kind, , , opener, linkStart, at] = match as string[];
      if (kind) {
        REST_OF_HOST.lastIndex = Number(at) + token!.length;
        if ((this.isInWord && !this.isPastLink) || closers.length > 0 || REST_OF_HOST.test(text)) return token!;
        // Markdown lets a link run on until a space, so it is given one.
        const gap = this.isInWord ? ' ' : '';
        this.isInWord = false;
        return gap + restored(this.masks, match as string[], this.isJson ? inJson : String);
      }
      const last = token!.at(-1)!;
      if (opener) closers.push({ '(': ')', '<': '>' }[last] ?? last);
      else if (linkStart) [this.isInWord, this.isPastLink] = [this.isInWord || closers.length === 0, false];
      else if (/^[，。；！？、]$/.test(token!)) this.isPastLink = true;
      else if (token === '(' && closers.at(-1) === ')') closers.push(')');
      else if (token === closers.at(-1) || (this.isJson && token === `\\${closers.at(-1)}`)) closers.pop();
      else if (/^\s/.test(token!) || (this.isJson && (token === '"' || token === '\\n'))) {
        this.isInWord = false;
        if (token === '\n' && closers[0] === ')') closers.length = 0;
      }
      return token!;
    });
  }
}
