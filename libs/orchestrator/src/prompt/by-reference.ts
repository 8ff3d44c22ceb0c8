import type { ContentPart } from '../types/messages.js';
import type { Json } from '../util/json.js';
import { bytesOf, LARGE_BYTES, notedSizeOf } from '../util/sizes.js';
import { cut } from '../util/text.js';
import { fairShare, isHuge, shapeOfValue, startOf } from './excerpt.js';
import { mayHoldMedia, Media } from './media.js';

/** What the model is told about one call or step, before it is made to fit. */
export interface Answer {
  head: object;
  key: 'result' | 'items';
  value?: Json;
  /** How a later call gets the whole value. */
  reference: string;
  /** How the model can see what is left out of a value that is too large. */
  howToRead?: string;
  /** The head says nothing that the value alone does not. */
  canBeBare?: boolean;
  /** Filled with the images that `fitToPrompt` takes out of the value. */
  images?: ContentPart[];
}

export const HOW_TO_REFER = 'To use it, write the reference, with a path or not, as an argument.';

// A reference with its note is about this long, so replacing less would save nothing.
export const LEAST_CHARS = 300;

/** The answers as JSON texts that take `maxChars` together. The largest values are passed by reference. */
export function fitToPrompt(answers: readonly Answer[], maxChars: number): string[] {
  const written = ({ head, key, value, canBeBare }: Answer): string =>
    JSON.stringify(canBeBare ? value : { ...head, [key]: value });
  // A character takes at most three bytes, so a value past this cannot fit, and is not written out only to be measured.
  const mostBytes = Math.max(LARGE_BYTES, 3 * maxChars);
  const unlessHuge = (answer: Answer): string | undefined =>
    isHuge(answer.value) || (notedSizeOf(answer.value) ?? 0) > mostBytes ? undefined : written(answer);
  const media = new Media();
  const texts = answers.map((answer) => {
    const text = unlessHuge(answer);
    if (text !== undefined && !mayHoldMedia(text)) return text;
    answer.value = media.takeFrom(answer.value!, (answer.images = []));
    return unlessHuge(answer);
  });
  const lengths = texts.map((text, index) => text?.length ?? bytesOf(answers[index]!.value));
  const share = Math.max(LEAST_CHARS, fairShare(lengths, maxChars));
  return answers.map((answer, index) => {
    const excerpt = lengths[index]! > share ? byReference(answer, lengths[index]!, share) : undefined;
    return excerpt && excerpt.length < lengths[index]! ? excerpt : (texts[index] ?? written(answer));
  });
}

/** An answer in about `share` characters. Without a reference, the value cannot be had any more. */
export function byReference(
  { head, value, reference, howToRead }: Pick<Answer, 'head' | 'value' | 'howToRead'> & { reference?: string },
  chars: number,
  share: number,
): string {
  if (value === undefined) return JSON.stringify(head);
  const advice = [typeof value === 'object' && share >= 4 * LEAST_CHARS && howToRead, reference && HOW_TO_REFER];
  const tooLarge = [`Only the start of ${chars} characters is shown.`, ...advice].filter(Boolean).join(' ');
  const frame = { ...head, tooLarge, reference, shape: cut(shapeOfValue(value), Math.min(600, share / 5)) };
  // A request escapes this text once more, which can double it.
  const room = (share - JSON.stringify(frame).length) / 3;
  return JSON.stringify({ ...frame, start: startOf(value, Math.floor(Math.max(20, room))) });
}
