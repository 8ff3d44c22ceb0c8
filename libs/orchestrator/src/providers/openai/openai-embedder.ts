import { json } from 'node:stream/consumers';
import { explainError } from '../explain-error.js';
import type { Connection } from './client.js';
import { Endpoint } from './endpoint.js';

/** Any server with OpenAI's embeddings API. */
export class OpenAiEmbedder {
  private endpoint?: Endpoint;

  constructor(private readonly options: Connection) {}

  async embed(input: string[], signal: AbortSignal): Promise<number[][]> {
    const { name } = this.options;
    const endpoint = (this.endpoint ??= new Endpoint(this.options));
    try {
      const body = JSON.stringify({ model: name, input });
      const response = await endpoint.post('/embeddings', body, signal);
      const { data } = (await json(response.body)) as { data: { index?: number; embedding: number[] }[] };
      return data.toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0)).map(({ embedding }) => embedding);
    } catch (cause) {
      throw new Error(
        explainError(cause, endpoint).message.replaceAll(/\bmodel\.(?=name|apiKey|baseURL)/g, 'routing.embedder.'),
      );
    }
  }
}
