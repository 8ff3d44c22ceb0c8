import { ComposedText } from '../../schema/arguments/parse-arguments.js';
import type { Filtered } from '../../schema/path/read.js';
import type { CallRecords } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { type Json, type JsonObject, type Path, setAt } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { bytesOf, LARGE_BYTES, noteSize } from '../../util/sizes.js';
import { cut } from '../../util/text.js';
import { type Reference, referenceFailure } from '../parse/references.js';
import type { Slot, Template } from '../parse/template.js';
import { isWrite, type Step } from '../step.js';
import { HiddenValues } from './hidden-values.js';
import { readReference } from './inputs.js';
import { ambiguousChoice, checkArgument, describeUnmatched, notesOnNothing } from './what-references-give.js';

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
  filtered?: Filtered;
}

/** What a template's values are for. */
type Use = 'arguments' | 'list' | 'condition';

const isOfItem = (part: string | Reference): boolean => typeof part !== 'string' && part.source === 'item';

/**
 * Fills the slots of one step's templates, once: what a result brings in is never searched for references.
 * What does not depend on the element of a `forEach` is worked out for the first, and shared with the rest.
 */
export class Filler {
  private readonly known = new Map<Slot | Reference, Piece>();
  private readonly texts = new Map<Reference, string>();

  readonly hidden: HiddenValues;

  constructor(
    private readonly step: Step,
    private readonly calls: CallRecords,
    private readonly maxBytes: number,
  ) {
    this.hidden = HiddenValues.of(step, calls);
  }

  /** `item` is the current element, in a `forEach`. */
  *fill(template: Template, item: Json = null, use: Use = 'arguments'): Pausable<Filled> {
    let { args, bytes, ownBytes } = withoutFilling(template, this.maxBytes);
    const copied = new Set<unknown>([(args = { ...args })]);
    for (const slot of template.slots) {
      const piece = yield* this.once(slot, !slot.parts.some(isOfItem), this.pieceFor(slot, item, use));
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

  private *pieceFor({ parts, path }: Slot, item: Json, use: Use): Pausable<Piece> {
    const [first] = parts;
    if (parts.length === 1 && typeof first === 'object')
      return this.checked(first, yield* this.read(first, item), path, use);
    let [text, bytes] = ['', 0];
    for (const part of parts) {
      if (typeof part === 'string') {
        text += part;
        continue;
      }
      const piece = this.checked(part, yield* this.once(part, !isOfItem(part), this.read(part, item)), path, use);
      checkBytes((bytes += piece.bytes), this.maxBytes);
      const written =
        this.texts.get(part) ?? (typeof piece.value === 'string' ? piece.value : (JSON.stringify(piece.value) ?? ''));
      if (!isOfItem(part)) this.texts.set(part, written);
      text += written;
    }
    return { value: new ComposedText(text), bytes, newBytes: bytes };
  }

  private checked(reference: Reference, piece: Piece, path: Path, use: Use): Piece {
    const { step, hidden } = this;
    const { value, filtered = {} } = piece;
    if (filtered.candidates && reference.isModels && isWrite(step) && use !== 'condition')
      throw ambiguousChoice(reference, filtered.candidates, hidden);
    const note = filtered.columns && describeUnmatched(filtered, hidden);
    if (use === 'arguments') checkArgument(reference, value, { path, tool: step.tool!, isWrite: isWrite(step), note });
    const record = note && !isOfItem(reference) && this.calls.get(step.id);
    if (record) notesOnNothing.set(record, `${cut(reference.text, 200)}: ${note}.`);
    return piece;
  }

  private *read(reference: Reference, item: Json): Pausable<Piece> {
    const filtered: Filtered = {};
    let value: Json | undefined;
    try {
      value = yield* readReference(reference, this.calls, item, filtered);
    } catch (error) {
      if (!(error instanceof CallFailure)) throw error;
      throw referenceFailure(
        reference.text,
        filtered.columns && error.message.startsWith('there is no element')
          ? describeUnmatched(filtered, this.hidden).replace('Its', 'its')
          : this.hidden.takeOutOfKeys(error.message),
      );
    }
    if (reference.path.every(({ isSingular }) => isSingular)) return { value, bytes: noteSize(value), newBytes: 0 };

    // A path can list one large value many times, so this stops as soon as the limit is passed.
    const list = Array.isArray(value) ? value : [value];
    let bytes = 1;
    for (let at = 0; at < list.length; at++) {
      checkBytes((bytes += bytesOf(list[at]) + 1), this.maxBytes);
      if (at % 64 === 0) yield;
    }
    return { value, bytes: noteSize(value, bytes), newBytes: list.length * POINTER_BYTES, filtered };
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
