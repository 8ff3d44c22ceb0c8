import type { CallRecords } from '../core/call-record.js';
import { CallFailure } from '../core/errors.js';
import { type Json, type JsonObject, setAt } from '../core/json.js';
import type { Pausable } from '../core/pace.js';
import { bytesOf, LARGE_BYTES, noteSize } from '../core/sizes.js';
import { ComposedText } from '../schema/parse-arguments.js';
import { readReference } from './inputs.js';
import type { Reference } from './references.js';
import type { Slot, Template } from './template.js';

export interface Filled {
  args: JsonObject;
  bytes: number;
  /** Without what came whole from a result, or was made for an earlier element. */
  ownBytes: number;
}

interface Piece {
  /** `undefined` for an optional argument that another call did not get. */
  value: Json | ComposedText | undefined;
  bytes: number;
  /** What it adds to the run's memory. */
  newBytes: number;
}

const isOfItem = (part: string | Reference): boolean => typeof part !== 'string' && part.source === 'item';

/**
 * Fills the slots of one step's templates, once: what a result brings in is never searched for references.
 * What does not depend on the element of a `forEach` is worked out for the first, and shared with the rest.
 */
export class Filler {
  private readonly known = new Map<Slot | Reference, Piece>();
  private readonly texts = new Map<Reference, string>();

  constructor(
    private readonly calls: CallRecords,
    private readonly maxBytes: number,
  ) {}

  /** `item` is the current element, in a `forEach`. */
  *fill(template: Template, item: Json = null): Pausable<Filled> {
    let { args, bytes, ownBytes } = withoutFilling(template, this.maxBytes);
    const copied = new Set<unknown>([(args = { ...args })]);
    for (const slot of template.slots) {
      const piece = yield* this.once(slot, !slot.parts.some(isOfItem), this.pieceFor(slot, item));
      checkBytes((bytes += piece.bytes), this.maxBytes);
      ownBytes += piece.newBytes;
      // A model's own blank is an argument left out. A blank in a result must not drop a filter like that.
      const value = piece.value === '' ? new ComposedText('') : piece.value;
      setAt(args, slot.path, value, copied);
    }
    if (bytes >= LARGE_BYTES) yield;
    return { args, bytes, ownBytes };
  }

  private *once(key: Slot | Reference, isShared: boolean, work: Pausable<Piece>): Pausable<Piece> {
    const piece = this.known.get(key) ?? (yield* work);
    if (isShared) this.known.set(key, { ...piece, newBytes: 0 });
    return piece;
  }

  private *pieceFor({ parts }: Slot, item: Json): Pausable<Piece> {
    const [first] = parts;
    if (parts.length === 1 && typeof first === 'object') return yield* this.read(first, item);
    let [text, bytes] = ['', 0];
    for (const part of parts) {
      if (typeof part === 'string') {
        text += part;
        continue;
      }
      const piece = yield* this.once(part, !isOfItem(part), this.read(part, item));
      checkBytes((bytes += piece.bytes), this.maxBytes);
      const written =
        this.texts.get(part) ?? (typeof piece.value === 'string' ? piece.value : (JSON.stringify(piece.value) ?? ''));
      if (!isOfItem(part)) this.texts.set(part, written);
      text += written;
    }
    return { value: new ComposedText(text), bytes, newBytes: bytes };
  }

  private *read(reference: Reference, item: Json): Pausable<Piece> {
    const value = yield* readReference(reference, this.calls, item);
    if (reference.path.every(({ isSingular }) => isSingular)) return { value, bytes: noteSize(value), newBytes: 0 };

    // A path can list one large value many times, so this stops as soon as the limit is passed.
    const list = Array.isArray(value) ? value : [value];
    let bytes = 1;
    for (let at = 0; at < list.length; at++) {
      checkBytes((bytes += bytesOf(list[at]) + 1), this.maxBytes);
      if (at % 64 === 0) yield;
    }
    return { value, bytes: noteSize(value, bytes), newBytes: list.length * POINTER_BYTES };
  }
}

const POINTER_BYTES = 8;

/** For a template without slots. */
export function withoutFilling({ args, ownBytes }: Template, maxBytes: number): Filled {
  const bytes = checkBytes(bytesOf(args, maxBytes), maxBytes);
  return { args, bytes, ownBytes: ownBytes ?? bytes };
}

function checkBytes(bytes: number, maxBytes: number): number {
  if (bytes > maxBytes) throw new CallFailure('too_large', `The arguments are over the limit of ${maxBytes} bytes.`);
  return bytes;
}
