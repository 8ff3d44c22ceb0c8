import type { Readable } from 'node:stream';
import { createParser } from 'eventsource-parser';
import { ModelError } from '../core/errors.js';
import { isObject } from '../core/json.js';
import type { Reply } from '../core/model.js';
import { quote } from '../core/text.js';
import type { ReplyBuilder, WireChunk } from './reply-builder.js';
import { release } from './transport.js';

export interface ReadOptions {
  maxBytes: number;
  /** Called for every piece that arrives. */
  onActivity: () => void;
}

const badReply = (reason: string, cause?: unknown): ModelError =>
  new ModelError('model_bad_reply', `The model's reply ${reason}`, { cause });

function parseChunk(text: string): WireChunk {
  try {
    const chunk: unknown = JSON.parse(text);
    if (isObject(chunk)) return chunk;
  } catch {
    // Reported below, with the text itself.
  }
  throw badReply(`is not a chat completion: ${quote(text.trim())}. Check model.baseURL; it usually ends in /v1.`);
}

/** Reads a reply as server-sent events or, if it holds none, as one JSON body. */
export function readReply(
  body: Readable,
  builder: ReplyBuilder,
  { maxBytes, onActivity }: ReadOptions,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    let beforeFirstEvent: string | undefined = '';
    let unparsedChars = 0;
    let isOver = false;

    const finish = (): void => {
      resolve(builder.finish());
      isOver = true;
      release(body);
    };
    const parser = createParser({
      onEvent: ({ data }) => {
        beforeFirstEvent = undefined;
        unparsedChars = 0;
        if (isOver || data.trim() === '') return;
        if (data.trim() === '[DONE]') finish();
        else builder.add(parseChunk(data));
      },
    });
    const guarded =
      <T>(handle: (value: T) => void) =>
      (value: T): void => {
        try {
          if (!isOver) handle(value);
        } catch (error) {
          isOver = true;
          reject(error);
          body.destroy();
        }
      };

    const onData = (text: string): void => {
      onActivity();
      if (beforeFirstEvent !== undefined) beforeFirstEvent += text;
      unparsedChars += text.length;
      parser.feed(text);
      if (Math.max(unparsedChars, builder.bytes) > maxBytes)
        throw badReply(`is over limits.maxValueBytes (${maxBytes}).`);
    };
    const onEnd = (): void => {
      parser.feed('\n\n');
      if (isOver) return;
      if (beforeFirstEvent !== undefined) builder.add(parseChunk(beforeFirstEvent));
      else if (!builder.hasFinished) throw badReply('stopped before it was finished.');
      finish();
    };
    const onError = (cause: Error): void => {
      throw badReply(`was cut off (${cause.message}).`, cause);
    };
    body.setEncoding('utf8').on('data', guarded(onData)).on('end', guarded(onEnd)).on('error', guarded(onError));
  });
}
