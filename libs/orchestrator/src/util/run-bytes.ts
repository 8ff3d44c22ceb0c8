import { CallFailure } from '../types/errors.js';

/** What a run holds of results and resolved arguments, against `maxRunBytes`. */
export class RunBytes {
  private isFull = false;

  constructor(
    private used: number,
    private readonly most: number,
  ) {}

  /** Once a value has not fitted, no further call starts, since its result might be lost too. */
  addArguments(bytes: number): number {
    this.checkRoomFor(this.isFull ? Infinity : 0);
    return this.add(bytes);
  }

  add(bytes: number): number {
    this.isFull ||= this.used + bytes > this.most;
    this.checkRoomFor(bytes);
    this.used += bytes;
    return bytes;
  }

  /** For what cannot be refused any more. */
  take(bytes: number): number {
    this.used += bytes;
    return bytes;
  }

  checkRoomFor(bytes: number): void {
    if (this.used + bytes <= this.most) return;
    throw new CallFailure(
      'too_large',
      `This run holds all the data that it may (${this.most} bytes). Answer with what you have.`,
    );
  }
}
