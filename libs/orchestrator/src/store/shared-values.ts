import { hash } from 'node:crypto';
import { StoreError } from '../types/errors.js';
import { isObject, type Json, type JsonObject, ownValue, type Path, setAt } from '../util/json.js';
import { bytesOf, LARGE_BYTES, LARGE_DEPTH, notedSizeOf, noteSize } from '../util/sizes.js';
import type { StoredFact } from './store.js';

/** Where a fact has a large value. The value is there only the first time, and `null` after that. */
type Place = [path: Path, key: string];

/** A fact as a store keeps it. */
export type PackedFact = StoredFact & { shared?: Place[] };

const VALUE_FIELDS = ['args', 'lent', 'validated', 'items'];
const MOST_RECENT_TEXTS = 16;

const isLargeText = (value: unknown): value is string => typeof value === 'string' && value.length >= LARGE_BYTES;

/**
 * The large values of one run, so that each is stored, and read back, once, however many calls it is passed to.
 * A result and its fields are known by the id of their call, and any other value by a digest.
 */
export class SharedValues {
  private readonly byKey = new Map<string, Json>();
  private readonly results = new Map<string, Json | undefined>();
  private readonly keys = new WeakMap<object, string>();
  /** A map would compare long texts of one length with each other in full. */
  private readonly recentTexts: [string, string][] = [];
  /** Those of a run whose format repeated them. They cannot be linked to, but are held once. */
  private readonly unlinked = new Map<string, Json>();

  /** For a writer, whose values may never be saved. */
  copy(): SharedValues {
    const copy = new SharedValues();
    for (const [key, value] of this.byKey) copy.keep(key, value);
    return copy;
  }

  /** Give it the facts in order. They are not changed. */
  pack(fact: StoredFact): PackedFact {
    const large = largeValuesIn(fact);
    if (large.length === 0) return (this.keepResult(fact), fact);
    const shared: Place[] = [];
    const packed = { ...fact };
    const copied = new Set<unknown>([packed]);
    for (const [path, value] of large) {
      const known = this.knownKeyOf(value);
      if (path[0] === 'outcome' && !known) continue;
      const key = known ?? digestOfValue(value);
      shared.push([path, key]);
      if (this.byKey.has(key)) setAt(packed, path, null, copied);
      this.keep(key, value);
    }
    this.keepResult(fact);
    return shared.length > 0 ? Object.assign(packed, { shared }) : fact;
  }

  /** Changes the fact, which has just been read. */
  unpack(fact: PackedFact): StoredFact {
    for (const [path, key] of fact.shared ?? []) {
      const value = this.byKey.get(key) ?? this.partOfResult(key) ?? path.reduce((part: any, step) => part[step], fact);
      if (value === null)
        throw new StoreError('store_corrupt', `Run ${fact.runId} refers to a value that it does not have.`);
      this.keep(key, value);
      setAt(fact, path, value);
    }
    for (const [path, value] of fact.shared ? [] : largeValuesIn(fact, false)) {
      const key = digestOfValue(value);
      if (!this.unlinked.has(key)) this.unlinked.set(key, (noteSize(value), value));
      setAt(fact, path, this.unlinked.get(key));
    }
    if (fact.shared) delete fact.shared;
    if (fact.type === 'call_settled') this.results.set(fact.id, fact.outcome.result);
    this.keepResult(fact);
    return fact;
  }

  /** Sizes are estimates, so the writer may have taken a value for large that the reader does not. */
  private partOfResult(key: string): Json | undefined {
    const [id = '', ...name] = key.split('.');
    const result = this.results.get(id);
    return name.length === 0 ? result : ownValue(result as JsonObject, name.join('.'));
  }

  private keepResult(fact: StoredFact): void {
    const result = fact.type === 'call_settled' ? fact.outcome.result : undefined;
    if (result === undefined || bytesOf(result, LARGE_BYTES) < LARGE_BYTES) return;
    const { id } = fact as { id: string };
    this.keep(id, result);
    for (const [name, field] of isObject(result) ? Object.entries(result).slice(0, 100) : [])
      if (bytesOf(field, LARGE_BYTES) >= LARGE_BYTES) this.keep(`${id}.${name}`, field);
  }

  private keep(key: string, value: Json): void {
    if (!this.byKey.has(key)) this.byKey.set(key, value);
    if (this.knownKeyOf(value)) return;
    if (typeof value !== 'string') {
      noteSize(value, Math.max(LARGE_BYTES, bytesOf(value)));
      this.keys.set(value as object, key);
    } else if (this.recentTexts.push([value, key]) > MOST_RECENT_TEXTS) this.recentTexts.shift();
  }

  private knownKeyOf(value: Json): string | undefined {
    return typeof value === 'string'
      ? this.recentTexts.find(([text]) => text === value)?.[1]
      : this.keys.get(value as object);
  }
}

const digestOfValue = (value: Json): string => hash('sha256', JSON.stringify(value), 'base64url');

function largeValuesIn(fact: StoredFact, withResult = true): [Path, Json][] {
  const found: [Path, Json][] = [];
  const visit = (value: unknown, path: Path): void => {
    if (isLargeText(value) || notedSizeOf(value) !== undefined) return void found.push([path, value as Json]);
    if (typeof value !== 'object' || value === null || path.length > LARGE_DEPTH) return;
    if (bytesOf(value, LARGE_BYTES) < LARGE_BYTES) return;
    const before = found.length;
    const parts = Array.isArray(value) ? value.entries() : Object.entries(value);
    for (const [key, part] of parts) if (typeof part === 'object' || isLargeText(part)) visit(part, [...path, key]);
    // An argument that is large only as a whole is still in both the start and the end of its call.
    if (found.length === before && path.length === 2) found.push([path, value as Json]);
  };
  for (const field of VALUE_FIELDS) if (field in fact) visit((fact as any)[field], [field]);
  const result = withResult && fact.type === 'call_settled' ? fact.outcome.result : undefined;
  if (isLargeText(result) || notedSizeOf(result) !== undefined) found.push([['outcome', 'result'], result!]);
  return found;
}
