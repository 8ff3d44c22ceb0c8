import { hash } from 'node:crypto';
import { StoreError } from '../../types/errors.js';

// A chat's client sends every photo again with each message, and a run has it in its facts and in its memory. So the
// stored JSON has a file's digest in the place of its base64, and the file is a row of its own.

const LEAST_CHARS = 16 * 1024;
/** In a data: URL, or in a part of a tool's content. */
const BASE64 = /(;base64,|"(?:data|blob)":")([A-Za-z0-9+/=]+)/g;
/** It stands around a digest. `JSON.stringify` escapes it, so no stored text can pass for one. */
const MARK = '\u0001';

/** The files of one write. */
export class Attachments {
  private readonly found = new Map<string, string>();

  /** In the order of their digests, so that two writes cannot each lock a row that the other needs. */
  get all(): [digest: string, data: string][] {
    return [...this.found].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  /** The value as JSON, without its files. */
  readonly stringify = (value: unknown): string => {
    const json = JSON.stringify(value);
    if (json.length < LEAST_CHARS) return json;
    return json.replace(BASE64, (whole, start: string, data: string) => {
      if (data.length < LEAST_CHARS) return whole;
      const digest = hash('sha256', data, 'base64url');
      this.found.set(digest, data);
      return start + MARK + digest + MARK;
    });
  };
}

export const hasAttachments = (stored: string | null): boolean => !!stored?.includes(MARK);

/** The JSON as it was given. */
export async function withAttachments(
  stored: string,
  read: (digest: string) => Promise<string | undefined>,
): Promise<string> {
  const parts = stored.split(MARK);
  for (let at = 1; at < parts.length; at += 2) {
    const data = await read(parts[at]!);
    if (data === undefined)
      throw new StoreError('store_corrupt', 'A run refers to an attachment that the store does not have.');
    parts[at] = data;
  }
  return parts.join('');
}
