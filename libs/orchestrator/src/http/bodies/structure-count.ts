import { PayloadTooLargeException } from '@nestjs/common';

const [QUOTE, BACKSLASH] = [0x22, 0x5c];

/** Counts the bytes of JSON that are outside its strings. Parsed, `{},` takes twenty times its size, and text about its own. */
export class StructureCount {
  private count = 0;
  private isInString = false;
  private isEscaped = false;

  constructor(private readonly most: number) {}

  /** The refusal, once there are too many. */
  add(chunk: Buffer, charset = 'utf-8'): Error | undefined {
    let { count, isInString, isEscaped } = this;
    // In any other charset, a byte cannot be taken for a character.
    if (charset !== 'utf-8') count += chunk.length;
    for (let at = 0; at < chunk.length && count <= this.most; at++) {
      if (!isInString) count++;
      if (isEscaped) isEscaped = false;
      else if (chunk[at] === QUOTE) isInString = !isInString;
      else isEscaped = isInString && chunk[at] === BACKSLASH;
    }
    Object.assign(this, { count, isInString, isEscaped });
    if (count <= this.most) return undefined;
    const message = `The body has over ${this.most} bytes outside its strings. Only text and files may be larger.`;
    return Object.assign(new PayloadTooLargeException(message), { statusCode: 413 });
  }
}
