import { types } from 'node:util';
import { CallFailure } from '../../types/errors.js';
import { isObject, isPlainObject } from '../../util/json.js';

/** A result that JSON would show as `{}`, or as its internals. Whatever was to happen in it may not have. */
export class NoDataError extends CallFailure {
  constructor(what: string) {
    super('invalid_result', `The tool gave ${what} where data was expected.`);
  }
}

const OPAQUE =
  /^\[object (?:\w*Generator|[\w ]*Iterator[\w ]*|\w+Stream|Response|Request|Headers|Blob|File|FormData|ArrayBuffer|Weak\w+)\]$/;
const ignore = (): void => undefined;

/** Throws if this value is no data. It first disarms one whose failure would otherwise end the process. */
export function requireData(value: unknown): void {
  if (!isObject(value)) return;
  if (isPlainObject(value) && !('then' in value || Symbol.asyncIterator in value)) return;
  if (typeof value.then === 'function') {
    if (types.isPromise(value)) value.catch(ignore);
    throw new NoDataError('a promise that it had not awaited');
  }
  // Nest's StreamableFile holds a stream.
  const stream: any = typeof value.getStream === 'function' ? value.getStream() : value;
  if (typeof stream?.pipe === 'function' && typeof stream.on === 'function') {
    // A request or a response belongs to someone else, and is left open.
    if (!('socket' in stream)) stream.on('error', ignore).destroy?.();
    throw new NoDataError('a stream');
  }
  if (types.isNativeError(value) || value instanceof Error) throw new NoDataError('an Error that it had not thrown');
  if (typeof value.subscribe === 'function' && typeof value.pipe === 'function')
    throw new NoDataError('an Observable inside its result');
  const tag = Object.prototype.toString.call(value);
  if (OPAQUE.test(tag) || Symbol.asyncIterator in value)
    throw new NoDataError(`a value of the type ${tag.slice(8, -1)}`);
}
