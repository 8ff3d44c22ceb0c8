import { JSONPathEnvironment } from 'json-p3';
import { cut, messageOf, quote } from '../../util/text.js';
import { pathFailure, QUOTED, type Segment } from './select.js';

const environment = new JSONPathEnvironment();
// A model's regular expression could stall the process.
environment.functionRegister.delete('match');
environment.functionRegister.delete('search');

/** A parsed path. Each segment is applied by itself, so that an error can say which one found nothing. */
export type ValuePath = readonly (Segment & { /** It is one key or index. */ isSingular: boolean })[];

/** Parses `.user.id`, `[0]`, `[*].id` or `[?@.status=='late']`. Dotted keys may hold anything but dots and brackets. */
export function parsePath(text: string): ValuePath {
  const segments = splitSegments(text.trim());
  if (segments.filter((segment) => segment.startsWith('..')).length > 1)
    throw pathFailure('".." may be used only once');
  return segments.map((segment) => {
    if (/^\.*\[\s*\?/.test(segment) && segment.includes('${'))
      throw pathFailure(
        'a reference inside a filter is not supported. To compare with a value, use "forEach" with "when"',
      );
    const unquoted = segment.replace(QUOTED, '');
    if (/\$|.\.\./.test(unquoted))
      throw pathFailure("a filter may look only at its own element, as in [?@.status=='late']");
    if (/@.*\[[^\]]*,/.test(unquoted)) throw pathFailure('inside a filter, each bracket may hold one key or index');
    try {
      const query = environment.compile(`$${segment}`);
      return {
        selectors: query.segments[0]!.selectors,
        descends: segment.startsWith('..'),
        isSingular: query.singularQuery(),
      };
    } catch (error) {
      throw pathFailure(`${quote(segment)} is not JSONPath (${cut(messageOf(error), 120)})`);
    }
  });
}

function splitSegments(text: string): string[] {
  const segments: string[] = [];
  for (let at = 0; at < text.length;) {
    const [start = '', dots = '', key = ''] = /^(\.{0,2})([^.[\]]*)/.exec(text.slice(at)) ?? [];
    const descend = dots === '..' ? dots : '';
    const name = key.trim();
    at += start.length;
    if (dots && name) {
      segments.push(`${descend}[${name === '*' ? name : JSON.stringify(name)}]`);
    } else if (text[at] === '[' && !name) {
      const end = closingBracket(text, at);
      if (end < 0) throw pathFailure('a "[" is never closed');
      // Models often write JavaScript's === and !==.
      segments.push(
        descend +
          text
            .slice(at, end + 1)
            .replace(new RegExp(`${QUOTED.source}|([=!]=)=`, 'g'), (all, operator) => operator ?? all),
      );
      at = end + 1;
    } else {
      throw pathFailure(`${quote(text)} is not a path such as .user.id or [0].id`);
    }
  }
  return segments;
}

/** The index of the `]` that closes the `[` at `open`, or -1. Brackets inside quotes do not count. */
export function closingBracket(text: string, open: number): number {
  let depth = 0;
  let quoteMark: string | undefined;
  for (let at = open; at < text.length; at++) {
    const char = text[at];
    if (quoteMark) {
      if (char === '\\') at++;
      else if (char === quoteMark) quoteMark = undefined;
    } else if (char === '"' || char === "'") quoteMark = char;
    else if (char === '[') depth++;
    else if (char === ']' && --depth === 0) return at;
  }
  return -1;
}
