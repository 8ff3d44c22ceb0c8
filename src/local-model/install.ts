import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { LOCAL_MODEL_FILE, PROJECT_ROOT } from './address.js';
import { download } from './download.js';
import { Ollama } from './ollama.js';

const PUBLISHER = 'HuggingFaceTB';
const REPOSITORY = 'SmolLM2-1.7B-Instruct';
const FILES = [
  'config.json',
  'generation_config.json',
  'special_tokens_map.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'model.safetensors',
];

async function install(ollama: Ollama, name: string, modelfile: string, cache: string): Promise<void> {
  const weights = join(cache, REPOSITORY);
  const hub = process.env.HF_ENDPOINT || 'https://huggingface.co';
  mkdirSync(weights, { recursive: true });
  console.log(`Downloading ${PUBLISHER}/${REPOSITORY} (3.4 GB, Apache-2.0) into ${cache}`);
  for (const file of FILES) {
    await download(`${hub}/${PUBLISHER}/${REPOSITORY}/resolve/main/${file}`, join(weights, file));
  }
  console.log('Converting it for Ollama. This takes a few minutes, once.');
  writeFileSync(join(cache, 'Modelfile'), modelfile);
  await ollama.create(name, cache);
  rmSync(weights, { recursive: true });
}

/** Starts Ollama with the model, which it first downloads and converts if need be. */
export async function startWithModel(): Promise<{ ollama: Ollama; name: string }> {
  const cache = dirname(LOCAL_MODEL_FILE);
  mkdirSync(cache, { recursive: true });
  const ollama = await Ollama.start(cache);

  const modelfile = readFileSync(join(PROJECT_ROOT, 'src/local-model/Modelfile'), 'utf8');
  // The tag follows the Modelfile, so that an edited template takes effect.
  const name = `smollm2-tools:${createHash('sha256').update(modelfile).digest('hex').slice(0, 8)}`;
  if (!(await ollama.has(name))) await install(ollama, name, modelfile, cache);
  return { ollama, name };
}
