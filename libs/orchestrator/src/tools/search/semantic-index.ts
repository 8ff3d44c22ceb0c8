import type { VectorCache } from './vector-cache.js';

const WHOLE_WEIGHT = 0.4;
const TEXTS_AT_ONCE = 10;

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}

/** How like a request each vector is: the whole request, and the clause that it fits best. `NaN` where there is no vector. */
export function likeness(
  [whole, ...clauses]: readonly Float32Array[],
  vectors: ReadonlyMap<number, Float32Array>,
  size: number,
): Float32Array {
  const scores = new Float32Array(size).fill(NaN);
  for (const [slot, vector] of vectors) {
    const overall = dot(whole!, vector);
    scores[slot] =
      overall * WHOLE_WEIGHT + clauses.reduce((most, clause) => Math.max(most, dot(clause, vector)), overall);
  }
  return scores;
}

/** The direction that some vectors have in common, at length 1. */
export function centreOf(vectors: readonly Float32Array[]): Float32Array {
  const sum = vectors[0]!.map((_, at) => vectors.reduce((total, vector) => total + vector[at]!, 0));
  const length = Math.sqrt(dot(sum, sum)) || 1;
  return sum.map((value) => value / length);
}

/** The vectors of some texts, which are fetched in the background as they are added. */
export class SemanticIndex {
  readonly vectors = new Map<number, Float32Array>();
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
