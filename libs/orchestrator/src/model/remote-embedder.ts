import { json } from 'node:stream/consumers';
import type { OpenAI } from 'openai';
import { type Connection, createClient } from './client.js';
import { explainError } from './explain-error.js';
import { bodyOf } from './transport.js';

const TIMEOUT_MS = 60_000;

/** Any server with OpenAI's embeddings API. */
export class RemoteEmbedder {
  private client?: OpenAI;

  constructor(private readonly options: Connection & { name: string }) {}

  async embed(input: string[]): Promise<number[][]> {
    const { name } = this.options;
    const client = (this.client ??= createClient(this.options));
    try {
      const response = await client
        .post('/embeddings', { body: { model: name, input }, signal: AbortSignal.timeout(TIMEOUT_MS) })
        .asResponse();
      const { data } = (await json(bodyOf(response))) as { data: { index?: number; embedding: number[] }[] };
      return data.toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0)).map(({ embedding }) => embedding);
    } catch (cause) {
      throw new Error(
        explainError(cause, name, client).error.message.replaceAll(
          /\bmodel\.(?=name|apiKey|baseURL)/g,
          'routing.embedder.',
        ),
      );
    }
  }
}
