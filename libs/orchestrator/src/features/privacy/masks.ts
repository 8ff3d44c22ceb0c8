import { hash } from 'node:crypto';
import { partsOfJsonText } from '../../schema/path/result-path.js';
import { forEachLeaf, type Leaf } from '../../util/json.js';
import { keyedHash } from './keyed-hash.js';
import { CUT, findCutValues, isDistinctive, KnownValues } from './known-values.js';
import { type Finder, finderOf, type Kind, PLACEHOLDER, type PrivatePattern, type Span } from './patterns.js';
/** What a run leaves to its conversation, so that later runs hide the same values under the same placeholders. */
export interface PrivateValues {
  salt: string;
  /** The last says that it is from a `private` path, so that no pattern would find it. */
  values: [value: string, kind: Kind, isFromPath: boolean][];
  /** Those from a path that are too short to be looked for in text, each after its key. */
  short: [key: string, value: string][];
}

interface Entry {
  readonly id: number;
  readonly value: string;
  readonly kind: Kind;
  isFromPath: boolean;
  /** It is as an earlier run left it. */
  isInherited: boolean;
  /** It was shown in the place of a number or a boolean, and no `private` path has it as text. */
  isScalar?: boolean;
  /** If it is short: the keys under which it is private. */
  keys?: Set<string>;
}

/** If a text quotes JSON, the `n` of a line break passes for the start of the value after it. The length stays. */
const withoutEscapes = (text: string): string =>
  text.includes('\\') && text.includes('"')
    ? text.replace(/\\(?:([nrt]|u[\da-fA-F]{4})|.)/g, (escape, letters?: string) =>
        letters ? '\n'.repeat(escape.length) : escape,
      )
    : text;

const placeholderOf = ({ kind, id }: Entry): string => `[${kind}:${id.toString(36).padStart(6, '0')}]`;

/** The private values that a run has met, and the placeholders that stand for them. */
export class Masks {
  /** While this is set, a value that is masked counts as the run's own, though an earlier run has left it. */
  isAdopting = false;
  /** Gives whole results, in which to look for the values that a cut has left parts of. */
  wholeTexts?: () => Iterable<string>;

  private readonly finders: Finder[] = [];
  private readonly patterns = new Set<string>();
  private readonly key: [number, number];
  /** By the numbers in their placeholders. */
  private readonly entries = new Map<number, Entry>();
  private readonly fromPaths = new KnownValues();
  /** Found in whole results, and perhaps never shown. */
  private readonly uncut = new Map<string, Kind>();

  constructor(private readonly salt: string) {
    const digest = hash('sha256', salt, 'buffer');
    this.key = [digest.readInt32LE(0), digest.readInt32LE(4)];
  }

  addPatterns(patterns: readonly PrivatePattern[] = []): this {
    for (const pattern of patterns) {
      if (!this.patterns.has(String(pattern))) this.finders.push(finderOf(pattern));
      this.patterns.add(String(pattern));
    }
    return this;
  }

  valuesIn(text: string): string[] {
    return this.spansIn(text).map(({ start, end, value = text.slice(start, end) }) => value);
  }

  toLeave(withInherited: boolean): PrivateValues {
    const entries = [...this.entries.values()].filter(({ isInherited }) => withInherited || !isInherited);
    return {
      salt: this.salt,
      values: entries.filter(({ keys }) => !keys).map(({ value, kind, isFromPath }) => [value, kind, isFromPath]),
      short: entries.flatMap(({ value, keys = [] }) => Array.from(keys, (key): [string, string] => [key, value])),
    };
  }

  inherit({ values, short }: PrivateValues): void {
    for (const [value, kind, isFromPath] of values) this.note(value, kind, isFromPath).isInherited = true;
    for (const [key, value] of short) this.noteShort(value, key).isInherited = true;
  }

  /** A value from a `private` path. */
  learn(leaf: Leaf, key: string): void {
    const value = String(leaf);
    if (!value.trim()) return;
    const entry =
      typeof leaf !== 'boolean' && isDistinctive(value)
        ? this.note(value, 'private', true)
        : this.noteShort(value, key);
    if (typeof leaf === 'string') entry.isScalar = false;
    // A decimal column's `85000.00` is `85000` elsewhere.
    if (/^-?\d{1,13}\.\d*0$/.test(value)) this.learn(Number(value), key);
    // A column of fixed width pads its values, and another tool may give the parts of JSON text by themselves.
    const parts = value === value.trim() ? partsOfJsonText(value) : value.trim();
    if (parts !== undefined) forEachLeaf(parts, (part, ownKey) => this.learn(part, ownKey), key);
  }

  knows(value: string): boolean {
    return this.entries.has(this.idOf(value));
  }

  isPrivate(leaf: Leaf): boolean {
    return this.knows(String(leaf)) || this.spansIn(String(leaf)).length > 0;
  }

  /** `key` is the one that the text stands under, or `true` in a call's arguments, where a short value may be a restored one. */
  mask(text: string, key?: string | true): string {
    const id = this.idOf(text);
    const whole = this.entries.get(id);
    const isMasked = whole && (!whole.keys || key === true || whole.keys.has(key!));
    if (isMasked) return this.issue(whole);
    let masked = '';
    let at = 0;
    for (const { start, end, kind, isCut, value = text.slice(start, end) } of this.spansIn(text)) {
      const entry = this.note(value, kind, false, value === text ? id : undefined);
      masked += text.slice(at, start) + (isCut ? CUT : this.issue(entry));
      at = end;
    }
    return masked + text.slice(at);
  }

  /** `undefined` if neither the run nor its conversation has issued a placeholder with this id. */
  valueFor(id: string): string | undefined {
    return this.entries.get(Number.parseInt(id, 36))?.value;
  }

  noteScalar(value: string): void {
    const entry = this.entries.get(this.idOf(value));
    // A larger number would lose digits.
    if (entry) entry.isScalar ??= !(Math.abs(Number(value)) > Number.MAX_SAFE_INTEGER);
  }

  /** As `valueFor`, but only for a number or a boolean. */
  scalarFor(id: string): string | undefined {
    const entry = this.entries.get(Number.parseInt(id, 36));
    return entry?.isScalar ? entry.value : undefined;
  }

  private issue(entry: Entry): string {
    if (this.isAdopting) entry.isInherited = false;
    return placeholderOf(entry);
  }

  private note(value: string, kind: Kind, isFromPath: boolean, id = this.idOf(value)): Entry {
    let entry = this.entries.get(id);
    if (!entry)
      this.entries.set(
        id,
        (entry = { id, value, kind, isFromPath: false, isInherited: false, isScalar: undefined, keys: undefined }),
      );
    if (!isFromPath || entry.isFromPath) return entry;
    this.fromPaths.add(value);
    [entry.isFromPath, entry.isInherited] = [true, false];
    return entry;
  }

  private noteShort(value: string, key: string): Entry {
    const entry = this.note(value, 'private', false);
    entry.isInherited &&= !!entry.keys?.has(key);
    (entry.keys ??= new Set()).add(key);
    return entry;
  }

  /** It depends on the salt, since there are few enough phone numbers to try them all. */
  private idOf(value: string): number {
    for (let text = value; ; text += '\0') {
      const id = keyedHash(this.key[0], this.key[1], text) >>> 2;
      if ((this.entries.get(id)?.value ?? value) === value) return id;
    }
  }

  /** In order. Values that overlap become one, so that no part of either is left. */
  private spansIn(text: string): Span[] {
    const spans: Span[] = [];
    for (const find of this.finders) {
      find(text, spans);
      if (spans.length === 1 && spans[0]!.end - spans[0]!.start === text.length) return spans;
    }
    const unescaped = withoutEscapes(text);
    if (unescaped !== text) {
      // Where such a value starts would be a guess, so it is hidden, and gets no placeholder to pass on.
      for (const span of spans) if (unescaped[span.start] !== text[span.start]) span.isCut = true;
      for (const find of this.finders) find(unescaped, spans);
    }
    this.fromPaths.find(text, spans);
    if (text.includes(CUT)) findCutValues(text, this.valuesBeforeCuts(), spans);
    if (spans.length === 0) return spans;
    // A pattern may match inside a placeholder that was not restored.
    const issued = new Set<number>();
    for (const { 0: whole, 3: id, index } of text.matchAll(PLACEHOLDER))
      if (this.valueFor(id!) !== undefined) for (let at = index; at < index + whole.length; at++) issued.add(at);
    const joined: Span[] = [];
    for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
      const last = joined.at(-1);
      if (issued.has(span.start) && issued.has(span.end - 1)) continue;
      if (!last || span.start >= last.end) joined.push(span);
      else if (span.end > last.end) Object.assign(last, { end: span.end, value: last.isCut && last.value });
    }
    return joined;
  }

  private valuesBeforeCuts(): [string, Kind][] {
    for (const text of this.finders.length > 0 ? (this.wholeTexts?.() ?? []) : []) {
      const spans: Span[] = [];
      for (const find of this.finders) find(text, spans);
      for (const { start, end, kind } of spans) this.uncut.set(text.slice(start, end), kind);
    }
    return [...this.uncut, ...Array.from(this.entries.values(), ({ value, kind }): [string, Kind] => [value, kind])];
  }
}
