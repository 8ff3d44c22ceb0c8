import type { VectorCache } from './vector-cache.js';

const WHOLE_WEIGHT = 0.4;
const TEXTS_AT_ONCE = 10;

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}

/** The vectors of some texts, which are fetched in the background as they are added. */
export class SemanticIndex {
  private readonly vectors = new Map<number, Float32Array>();
  private readonly missing = new Map<number, string>();
  private filling?: Promise<void>;

  constructor(private readonly cache: VectorCache) {}

  get missingShare(): number {
    return this.missing.size / (this.missing.size + this.vectors.size || 1);
  }

  add(slot: number, text: string): void {
    this.missing.set(slot, text);
    this.cache.indexed++;
  }

  remove(slot: number): void {
    this.missing.delete(slot);
    this.vectors.delete(slot);
    this.cache.indexed--;
  }

  /** Resolves once no vector is missing. */
  fill(): Promise<void> {
    return (this.filling ??= this.fetchMissing().finally(() => (this.filling = undefined)));
  }

  /** Each text's likeness to the whole request and to the clause that it fits best. `NaN` if it has no vector yet. */
  score([whole, ...clauses]: readonly Float32Array[], size: number): Float32Array {
    const scores = new Float32Array(size).fill(NaN);
    for (const [slot, vector] of this.vectors) {
      const overall = dot(whole!, vector);
      scores[slot] =
        overall * WHOLE_WEIGHT + clauses.reduce((most, clause) => Math.max(most, dot(clause, vector)), overall);
    }
    return scores;
  }

  private async fetchMissing(): Promise<void> {
    while (this.missing.size > 0) {
      const batch: [number, string][] = [];
      for (const entry of this.missing) if (batch.push(entry) === TEXTS_AT_ONCE) break;
      const vectors = await this.cache.vectorsOf(batch.map(([, text]) => text));
      for (const [index, [slot, text]] of batch.entries()) {
        // The text may have been removed meanwhile, and its slot given to another.
        if (this.missing.get(slot) === text && this.missing.delete(slot)) this.vectors.set(slot, vectors[index]!);
      }
    }
  }
}
