import { hash } from 'node:crypto';
import type { Leaf } from '../../util/json.js';
import { CUT, findCutValues, isDistinctive, KnownValues } from './known-values.js';
import { type Finder, finderOf, type Kind, PLACEHOLDER, type PrivatePattern, type Span } from './patterns.js';
/** What a run leaves to its conversation, so that later runs hide the same values under the same placeholders. */
export interface PrivateValues {
  salt: string;
  /** Those from a `private` path, which no pattern would find. */
  known: string[];
  /** Such values that are too short to be looked for in text, each as its key, a line break and itself. */
  short: string[];
  /** Those that a pattern has found. */
  found: [string, Kind][];
}

/** A string, with the colon that makes it a key, or a number or a boolean. */
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*":?|-?\d[\d.eE+-]*|true|false/g;
const IDS = 36 ** 6;

/** The private values that a run has met, and the placeholders that stand for them. */
export class Masks {
  /** What is new in this run. */
  readonly own: Omit<PrivateValues, 'salt'> = { known: [], short: [], found: [] };
  /** Gives whole results, in which to look for the values that a cut has left parts of. */
  wholeTexts?: () => Iterable<string>;

  private readonly finders: Finder[];
  private readonly index = new KnownValues();
  private readonly known = new Set<string>();
  private readonly short = new Set<string>();
  private readonly shortValues = new Set<string>();
  private readonly found = new Map<string, Kind>();
  /** Found in whole results, and perhaps never shown. */
  private readonly uncut = new Map<string, Kind>();
  private readonly ids = new Map<string, string>();
  private readonly values = new Map<string, string>();

  constructor(
    patterns: readonly PrivatePattern[],
    readonly salt: string,
  ) {
    this.finders = patterns.map(finderOf);
  }

  get all(): Omit<PrivateValues, 'salt'> {
    return { known: [...this.known], short: [...this.short], found: [...this.found] };
  }

  inherit({ known, short, found }: PrivateValues): void {
    for (const value of known) this.addKnown(value);
    for (const entry of short) this.addShort(entry);
    for (const [value, kind] of found) this.found.set(value, kind);
  }

  /** A value from a `private` path. */
  learn(leaf: Leaf, key: string): void {
    const value = String(leaf);
    if (!value.trim() || this.known.has(value)) return;
    const entry = `${key}\n${value}`;
    if (typeof leaf !== 'boolean' && isDistinctive(value)) this.own.known.push(this.addKnown(value));
    else if (!this.short.has(entry)) this.own.short.push(this.addShort(entry));
  }

  isPrivate(leaf: Leaf): boolean {
    return this.shortValues.has(String(leaf)) || this.spansIn(String(leaf)).length > 0;
  }

  maskText(text: string): string {
    const spans = this.spansIn(text);
    if (spans.length === 0) return text;
    let [masked, at] = ['', 0];
    for (const { start, end, kind, isCut, value = text.slice(start, end) } of spans) {
      if (!this.known.has(value) && !this.found.has(value)) {
        this.found.set(value, kind);
        this.own.found.push([value, kind]);
      }
      masked += text.slice(at, start) + (isCut ? CUT : `[${kind}:${this.idFor(value)}]`);
      at = end;
    }
    return masked + text.slice(at);
  }

  /**
   * Masks each string and number by itself, so that the JSON stays valid and an escape hides nothing. A short value is
   * masked under its own key, and in a call's arguments, where the model may have put its placeholder.
   */
  maskJson(json: string, isArguments = false): string {
    let key = '';
    return json.replace(JSON_TOKEN, (token) => {
      const colon = token.endsWith(':') ? ':' : '';
      const inner = token.startsWith('"') ? token.slice(1, -1 - colon.length) : token;
      const text = inner.includes('\\') ? (JSON.parse(`"${inner}"`) as string) : inner;
      // A selection is shown under its path, which ends in the key.
      if (colon && this.short.size > 0) key = lastKeyOf(text);
      const isShort =
        !colon &&
        this.shortValues.has(text) &&
        (this.short.has(`${key}\n${text}`) || (isArguments && this.ids.has(text)));
      const masked = isShort ? `[private:${this.idFor(text)}]` : this.maskText(text);
      return masked === text ? token : JSON.stringify(masked) + colon;
    });
  }

  /** `undefined` if neither the run nor its conversation has issued a placeholder with this id. */
  valueFor(id: string): string | undefined {
    // Those of earlier runs are made again only if the prompt no longer has them.
    if (!this.values.has(id)) for (const [value] of this.everyValue()) this.idFor(value);
    return this.values.get(id);
  }

  private *everyValue(): Generator<[string, Kind]> {
    yield* this.found;
    for (const values of [this.known, this.shortValues]) for (const value of values) yield [value, 'private'];
  }

  private addKnown(value: string): string {
    this.known.add(value);
    this.index.add(value);
    return value;
  }

  private addShort(entry: string): string {
    this.short.add(entry);
    this.shortValues.add(entry.slice(entry.indexOf('\n') + 1));
    return entry;
  }

  /** It has a salt, since there are few enough phone numbers to try them all. */
  private idFor(value: string): string {
    for (let digest = this.salt + value; !this.ids.has(value);) {
      digest = hash('sha256', digest, 'hex');
      const id = (Number.parseInt(digest.slice(0, 12), 16) % IDS).toString(36).padStart(6, '0');
      if (this.values.has(id)) continue;
      this.values.set(id, value);
      this.ids.set(value, id);
    }
    return this.ids.get(value)!;
  }

  /** In order. Values that overlap become one, so that no part of either is left. */
  private spansIn(text: string): Span[] {
    const spans: Span[] = [];
    for (const find of this.finders) find(text, spans);
    this.index.find(text, spans);
    findCutValues(text, () => this.valuesBeforeCuts(), spans);
    if (spans.length === 0) return spans;
    // A pattern may match inside a placeholder that was not restored.
    const issued = new Set<number>();
    for (const { 0: whole, index } of text.includes(':') ? text.matchAll(PLACEHOLDER) : [])
      if (this.values.has(whole.slice(-7, -1))) for (let at = index; at < index + whole.length; at++) issued.add(at);
    const joined: Span[] = [];
    for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
      const last = joined.at(-1);
      if (issued.has(span.start) && issued.has(span.end - 1)) continue;
      if (!last || span.start >= last.end) joined.push(span);
      else if (span.end > last.end) Object.assign(last, { end: span.end, value: undefined });
    }
    return joined;
  }

  private *valuesBeforeCuts(): Generator<[string, Kind]> {
    for (const text of this.finders.length > 0 ? (this.wholeTexts?.() ?? []) : []) {
      const spans: Span[] = [];
      for (const find of this.finders) find(text, spans);
      for (const { start, end, kind } of spans) this.uncut.set(text.slice(start, end), kind);
    }
    yield* this.uncut;
    yield* this.everyValue();
  }
}

/** Of `result[*].address` or `[0].address`, `address`. */
export const lastKeyOf = (path: string): string =>
  path
    .replace(/\[(?!['"])[^\]]*\]/g, '')
    .split(/[.[\]'"]/)
    .findLast(Boolean) ?? '';
