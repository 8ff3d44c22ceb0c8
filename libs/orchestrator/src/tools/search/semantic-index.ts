import type { Tool } from '../tool.js';
import { passagesOf } from './tool-text.js';
import type { VectorCache } from './vector-cache.js';

const WHOLE_WEIGHT = 0.4;
const TOOLS_AT_ONCE = 10;
const SPARE_VECTORS = 2_000;

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}

/** The tools' vectors, which are fetched in the background as tools are added. */
export class SemanticIndex {
  private readonly vectors = new Map<number, Float32Array[]>();
  private readonly missing = new Map<number, Tool>();
  private filling?: Promise<void>;

  constructor(private readonly cache: VectorCache) {}

  get missingShare(): number {
    return this.missing.size / (this.missing.size + this.vectors.size || 1);
  }

  add(slot: number, tool: Tool): void {
    this.missing.set(slot, tool);
  }

  remove(slot: number): void {
    this.missing.delete(slot);
    this.vectors.delete(slot);
  }

  /** Resolves once no vector is missing. */
  fill(): Promise<void> {
    return (this.filling ??= this.fetchMissing().finally(() => (this.filling = undefined)));
  }

  /** Each tool's likeness to the whole request and to the clause that it fits best. `NaN` if it has no vector yet. */
  async score(request: string, clauses: readonly string[], size: number): Promise<Float32Array> {
    const [whole, ...parts] = await this.cache.vectorsOf([request, ...(clauses.length > 1 ? clauses : [])]);
    const scores = new Float32Array(size).fill(NaN);
    for (const [slot, passages] of this.vectors) {
      const likeness = (query: Float32Array): number =>
        passages.reduce((most, passage) => Math.max(most, dot(query, passage)), -1);
      const overall = likeness(whole!);
      scores[slot] = overall * WHOLE_WEIGHT + parts.reduce((most, part) => Math.max(most, likeness(part)), overall);
    }
    return scores;
  }

  private async fetchMissing(): Promise<void> {
    this.cache.capacity = 2 * (this.missing.size + this.vectors.size) + SPARE_VECTORS;
    while (this.missing.size > 0) {
      const batch: [number, Tool][] = [];
      for (const entry of this.missing) if (batch.push(entry) === TOOLS_AT_ONCE) break;
      const vectors = await this.cache.vectorsOf(batch.flatMap(([, tool]) => passagesOf(tool)));
      for (const [slot, tool] of batch) {
        const own = vectors.splice(0, passagesOf(tool).length);
        // The tool may have been removed meanwhile, and its slot given to another.
        if (this.missing.get(slot) === tool && this.missing.delete(slot)) this.vectors.set(slot, own);
      }
    }
  }
}
