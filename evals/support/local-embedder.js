import { env, pipeline } from '@huggingface/transformers';

env.cacheDir = '.cache/models';
const extract = await pipeline('feature-extraction', 'Xenova/all-MiniLM-L6-v2', { dtype: 'q8' });

export const embedder = {
  async embed(texts) {
    const vectors = [];
    // One text a call: a batch is no faster, blocks the event loop and changes the vectors.
    for (const text of texts) vectors.push(Array.from((await extract(text, { pooling: 'mean' })).data));
    return vectors;
  },
};
