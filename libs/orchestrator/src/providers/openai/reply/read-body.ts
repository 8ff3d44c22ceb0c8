import type { Readable } from 'node:stream';
import { createParser } from 'eventsource-parser';
import { type Reply, replyTooLarge } from '../../../model/model.js';
import { ModelError } from '../../../types/errors.js';
import { Refusal } from '../../explain-error.js';
import { release } from '../transport.js';
import { badReply, chunkParser, parseChunk } from './parse-chunks.js';

/** Builds one reply from the JSON objects of a body. */
export interface ReplyReader {
  /** The size of what has been joined so far. */
  readonly bytes: number;
  /** The stream may close now without having been cut. */
  readonly mayEnd: boolean;
  /** Nothing more can follow. */
  readonly isComplete: boolean;
  add(chunk: object): void;
  finish(): Reply;
}

export interface ReadOptions {
  maxBytes: number;
  /** Called when events arrive. Comments do not count: a gateway can send them for a model that hangs. */
  onActivity: () => void;
}

/** Reads a reply as server-sent events or, if it holds none, as one JSON body. */
export function readBody(body: Readable, reader: ReplyReader, { maxBytes, onActivity }: ReadOptions): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const decoder = new TextDecoder();
    const parseNext = chunkParser();
    let isJson: boolean | undefined;
    let beforeFirstEvent: string | undefined = '';
    let unparsedChars = 0;
    let hasEvents = false;
    let isOver = false;

    const finish = (): void => {
      resolve(reader.finish());
      isOver = true;
      release(body);
    };
    const parser = createParser({
      onEvent: ({ event, data }) => {
        const text = data.trim();
        beforeFirstEvent = undefined;
        unparsedChars = 0;
        if (isOver || text === '' || event === 'ping') return;
        hasEvents = true;
        if (event === 'error') throw new Refusal(text.startsWith('{') ? parseChunk(text) : text);
        if (text !== '[DONE]') reader.add(parseNext(text));
        if (text === '[DONE]' || reader.isComplete) finish();
      },
      // llama.cpp reports a failure in a field of its own.
      onError: ({ field, value = '' }) => {
        if (field === 'error') throw new Refusal(value);
      },
    });
    const guarded =
      <T>(handle: (value: T) => void) =>
      (value: T): void => {
        try {
          if (!isOver) handle(value);
        } catch (error) {
          isOver = true;
          reject(
            error instanceof ModelError || error instanceof Refusal
              ? error
              : badReply(`has a form that is not known (${(error as Error).message}).`, error),
          );
          body.destroy();
        }
      };

    const onData = (bytes: Uint8Array): void => {
      const text = decoder.decode(bytes, { stream: true });
      if (beforeFirstEvent !== undefined) beforeFirstEvent += text;
      unparsedChars += text.length;
      hasEvents = false;
      if (!(isJson ??= text.startsWith('{'))) parser.feed(text);
      if (hasEvents) onActivity();
      if (Math.max(unparsedChars, reader.bytes) > maxBytes) throw replyTooLarge(maxBytes);
    };
    const onEnd = (): void => {
      if (!isJson) parser.feed('\n\n');
      if (isOver) return;
      if (beforeFirstEvent !== undefined) reader.add(parseChunk(beforeFirstEvent));
      else if (!reader.mayEnd) throw badReply('stopped before it was finished.');
      finish();
    };
    const onError = (cause: Error): void => {
      throw badReply(`was cut off (${cause.message}).`, cause);
    };
    body.on('data', guarded(onData)).on('end', guarded(onEnd)).on('error', guarded(onError));
  });
}
