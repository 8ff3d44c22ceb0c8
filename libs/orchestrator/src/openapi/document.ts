import { resolve as resolvePath } from 'node:path';
import { pathToFileURL } from 'node:url';
import { $RefParser } from '@apidevtools/json-schema-ref-parser';
import type { Located, Resolver } from '../schema/foreign/reader.js';
import { pointAt } from '../schema/inspect.js';
import { ConfigurationError } from '../types/errors.js';
import { isPlainObject } from '../util/json.js';
import { messageOf } from '../util/text.js';

export interface Document {
  root: Located & { value: Record<string, any> };
  resolve: Resolver;
}

/** A file's references to other files are followed. No reference is followed to a URL, nor out of a document that is an object. */
export async function loadDocument(source: object | string, place: string): Promise<Document> {
  const file = typeof source === 'string' ? pathToFileURL(resolvePath(source)).href : undefined;
  const files = file ? await readFiles(file, place) : new Map([[file, source]]);
  const value = files.get(file) as Record<string, any> | undefined;
  const version = String(value?.openapi ?? '');
  if (!/^3\b/.test(version)) {
    const found = value?.swagger
      ? 'Swagger 2.0, which swagger2openapi converts'
      : `not that, since it has ${version ? `version ${version}` : 'no "openapi" field'}`;
    throw new ConfigurationError(`${place} must be OpenAPI 3.0 or 3.1. It is ${found}.`);
  }
  const resolve: Resolver = (ref, from) => {
    const [address, pointer = ''] = ref.split('#');
    const target = address ? (from && URL.parse(address, from)?.href) || 'nowhere' : from;
    const found = files.has(target) ? pointAt(files.get(target), `#${pointer}`) : undefined;
    return found === undefined ? undefined : { value: found, file: target };
  };
  return { root: { value: value!, file }, resolve };
}

/** By their URLs. One that is referred to and cannot be read is left out, as any reference that leads nowhere. */
async function readFiles(url: string, place: string): Promise<Map<string | undefined, unknown>> {
  const parser = new $RefParser();
  const failure = await parser.resolve(url, { resolve: { http: false }, continueOnError: true }).then(
    () => undefined,
    (error: { errors?: unknown[] }) => error.errors?.[0] ?? error,
  );
  const read = Object.entries(parser.$refs.values('file')).filter(([, value]) => isPlainObject(value));
  const files = new Map(
    read.map(([path, value]) => [path.startsWith('file:') ? new URL(path).href : pathToFileURL(path).href, value]),
  );
  if (files.has(url)) return files;
  throw new ConfigurationError(
    `${place} cannot be read: ${failure ? messageOf(failure) : 'it holds no JSON or YAML object'}.`,
    { cause: failure },
  );
}
