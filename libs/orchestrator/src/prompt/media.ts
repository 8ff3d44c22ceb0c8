import { withTrueImageType } from '../types/attachments.js';
import type { ContentPart } from '../types/messages.js';
import { BASE64, IMAGE_TYPE, isContentKey, withoutContent } from '../types/tool-content.js';
import { isObject, type Json, type JsonObject, setOwn } from '../util/json.js';

/** Anthropic and Bedrock take no more in one request. */
const MOST_IMAGES = 20;
/** Room for an interceptor's envelope, a `forEach` and a list. */
const MOST_DEPTH = 6;

/** A quick look at a result's JSON, so that the others are not walked. */
export const mayHoldMedia = (json: string): boolean => json.includes('Content":[{');

/** Takes the files out of the results of one reply, since base64 as text tells a model nothing and fills its prompt. */
export class Media {
  private count = 0;

  /** The value with a note for each file of `toolContent()` or `mcpContent()`. Those that can be shown go into `images`. */
  takeFrom(value: Json, images: ContentPart[], depth = MOST_DEPTH): Json {
    if (typeof value !== 'object' || value === null || depth === 0 || withoutContent.has(value)) return value;
    let copy: Json[] | JsonObject | undefined;
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      const child = (value as JsonObject)[key]!;
      const isContent = isContentKey(key) && Array.isArray(child);
      const shown = isContent
        ? child.map((part) => this.noteFor(part, images))
        : this.takeFrom(child, images, depth - 1);
      if (shown !== child) setOwn((copy ??= Array.isArray(value) ? [...value] : { ...value }), key, shown);
    }
    return copy ?? value;
  }

  private noteFor(part: Json, images: ContentPart[]): Json {
    if (!isObject(part)) return part;
    const { data, blob, ...rest } = isObject(part.resource) ? part.resource : part;
    const bytes = data ?? blob;
    if (typeof bytes !== 'string') return part;
    const { mimeType } = rest;
    const isImage = typeof mimeType === 'string' && IMAGE_TYPE.test(mimeType) && BASE64.test(bytes);
    if (!isImage || this.count === MOST_IMAGES) return { ...rest, note: 'This file cannot be shown.' };
    images.push({ type: 'image_url', image_url: { url: withTrueImageType(`data:${mimeType};base64,${bytes}`) } });
    return { ...rest, attachment: ++this.count };
  }
}
