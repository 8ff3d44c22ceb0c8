import { type StopSignal, within } from '../../util/stop-signal.js';
import type { Embedder } from './options.js';

// Qwen's endpoint takes no more in one request.
const BATCH = 10;
const BATCH_TIMEOUT_MS = 120_000;
const MOST_TEXT_CHARS = 2_000;
const SPARE_VECTORS = 2_000;

/** Unit vectors by their text. The least recently used go first. */
export class VectorCache {
  private readonly vectors = new Map<string, Float32Array>();
  private dimensions?: number;
  /** How many texts the indexes have. */
  indexed = 0;

  constructor(
    private readonly embedder: Embedder,
    private readonly closed: StopSignal,
  ) {}

  async vectorsOf(texts: readonly string[]): Promise<Float32Array[]> {
    const found = new Map(texts.map((text) => [text, this.vectors.get(text)]));
    const missing = [...found.keys()].filter((text) => !found.get(text));
    for (let start = 0; start < missing.length; start += BATCH) {
      const batch = missing.slice(start, start + BATCH);
      const vectors = await this.embed(batch.map((text) => text.slice(0, MOST_TEXT_CHARS).toWellFormed()));
      if (vectors?.length !== batch.length)
        throw new Error(`it gave ${vectors?.length} vectors for ${batch.length} texts`);
      batch.forEach((text, index) => found.set(text, this.toUnit(vectors[index]!)));
    }

    for (const [text, vector] of found) {
      this.vectors.delete(text);
      this.vectors.set(text, vector!);
    }
    for (const oldest of this.vectors.keys()) {
      if (this.vectors.size <= 2 * this.indexed + SPARE_VECTORS) break;
      this.vectors.delete(oldest);
    }
    return texts.map((text) => found.get(text)!);
  }

  private async embed(texts: string[]): Promise<number[][]> {
    const controller = new AbortController();
    try {
      return await within(this.embedder.embed(texts, controller.signal), this.closed, BATCH_TIMEOUT_MS, 'it');
    } catch (error) {
      controller.abort();
      throw error;
    }
  }

  private toUnit(values: number[]): Float32Array {
    const vector = Float32Array.from(values);
    const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));
    if (!Number.isFinite(length) || vector.length === 0 || vector.length !== (this.dimensions ??= vector.length)) {
      throw new Error('it gave a vector that is empty, not numbers, or of another size');
    }
    return vector.map((value) => value / (length || 1));
  }
}
