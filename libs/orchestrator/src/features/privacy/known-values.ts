import type { Kind, Span } from './patterns.js';
export const CUT = '…';
const LEAST_CHARS = 4;
/** From here on are the scripts, such as Chinese, in which two characters make a name. */
const FIRST_WIDE = 0x2e80;

const leastCharsAt = (text: string, at: number): number => (text.charCodeAt(at) >= FIRST_WIDE ? 2 : LEAST_CHARS);

/** A shorter value would be found in almost any text. */
export const isDistinctive = (value: string): boolean => value.length >= leastCharsAt(value, 0);

/** A 16-bit hash of the first characters at this place. */
function startAt(text: string, at: number): number {
  const two = text.charCodeAt(at) * 961 + text.charCodeAt(at + 1) * 29_791;
  return (leastCharsAt(text, at) === 2 ? two : two + text.charCodeAt(at + 2) * 31 + text.charCodeAt(at + 3)) & 0xffff;
}

const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

/** Finds any of very many values in a text, in one pass. */
export class KnownValues {
  /** Each form in which a value may be quoted, and that value. */
  private readonly forms = new Map<string, string>();
  /** The lengths of the forms that start alike, longest first. */
  private readonly lengths = new Map<number, number[]>();

  /** Those that have not been looked for yet, and those whose escaped and encoded forms have not. */
  private readonly unindexed: string[] = [];
  private readonly plain: string[] = [];
  private shortest = Infinity;

  add(value: string): void {
    this.unindexed.push(value);
    this.plain.push(value);
    this.shortest = Math.min(this.shortest, value.length);
  }

  find(text: string, spans: Span[]): void {
    if (text.length < this.shortest) return;
    for (const value of this.unindexed.splice(0)) this.addForm(value, value);
    for (const value of text.includes('%') || text.includes('\\') ? this.plain.splice(0) : [])
      for (const form of [
        escaped(value),
        escaped(escaped(value)),
        value.replaceAll("'", "\\'"),
        encodeURIComponent(value.toWellFormed()),
      ])
        if (!this.forms.has(form)) this.addForm(form, value);

    for (let start = 0; start <= text.length - this.shortest; start++) {
      for (const length of this.lengths.get(startAt(text, start)) ?? NONE) {
        const value = start + length <= text.length ? this.forms.get(text.slice(start, start + length)) : undefined;
        // The name Mark is not in "Marketing".
        if (value === undefined || /^[a-z]{2}$/.test(text.slice(start + length - 1, start + length + 1))) continue;
        spans.push({ start, end: start + length, kind: 'private', value });
        break;
      }
    }
  }

  private addForm(form: string, value: string): void {
    this.forms.set(form, value);
    const lengths = this.lengths.get(startAt(form, 0)) ?? [];
    if (!lengths.includes(form.length))
      this.lengths.set(
        startAt(form, 0),
        [...lengths, form.length].sort((a, b) => b - a),
      );
  }
}

const NONE: readonly number[] = [];

/** The parts that are left of values where a long text was cut: a value's start before a `…`, or its end after one. */
export function findCutValues(text: string, values: readonly [string, Kind][], spans: Span[]): void {
  for (let at = text.indexOf(CUT); at >= 0; at = text.indexOf(CUT, at + 1)) {
    const [before, after] = [text.slice(Math.max(0, at - LEAST_CHARS), at), text.slice(at + 1, at + 1 + LEAST_CHARS)];
    if (before.length < LEAST_CHARS && after.length < LEAST_CHARS) continue;
    for (const [value, kind] of values) {
      for (const kept of placesOf(before, value).map((place) => place + LEAST_CHARS))
        if (kept < value.length && text.endsWith(value.slice(0, kept), at))
          spans.push({ start: at - kept, end: at + 1, kind, value, isCut: true });
      for (const place of placesOf(after, value))
        if (place > 0 && text.startsWith(value.slice(place), at + 1))
          spans.push({ start: at, end: at + 1 + value.length - place, kind, value, isCut: true });
    }
  }
}

function placesOf(part: string, value: string): readonly number[] {
  const places: number[] = [];
  if (part.length === LEAST_CHARS)
    for (let at = value.indexOf(part); at >= 0; at = value.indexOf(part, at + 1)) places.push(at);
  return places;
}
