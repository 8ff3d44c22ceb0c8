import { isBusinessError, isForeignRefusal, isOutage, toCallError } from '../policies/classify-error.js';
import { lastValueOf } from '../policies/timeout.js';
import { requireData } from '../schema/results/no-data.js';
import type { Intercept, MethodEntry } from '../tools/tool.js';
import { EFFECTS } from '../types/effects.js';
import { CallFailure } from '../types/errors.js';
import type { ToolContext } from '../types/tool-context.js';
import type { CallInFlight } from './call-in-flight.js';
import { refuseIfGivenUp } from './context.js';

const ALREADY_ENDED = new CallFailure('cancelled', 'The attempt has already ended.');

/**
 * One attempt of a method that is behind interceptors. Whatever they do, they cannot repeat a write, start one after the
 * attempt has ended, or hide how it went.
 */
export class InterceptedAttempt implements MethodEntry {
  context!: ToolContext;
  onAbandon?: () => void;
  /** What the method gave, once it has been entered. */
  private result?: Promise<unknown>;
  private hasReturned = false;
  private isTriedAgain = false;
  private hasEnded = false;
  private readonly abandoned = Promise.withResolvers<never>();

  constructor(private readonly call: CallInFlight) {}

  get hasEntered(): boolean {
    return this.result !== undefined;
  }

  async run(intercept: Intercept, context: ToolContext): Promise<unknown> {
    const { call } = this;
    this.context = context;
    const [answer] = await Promise.allSettled([Promise.race([intercept(call, this), this.abandoned.promise])]);
    this.hasEnded = true;
    const isWritten = call.isWrite && this.hasEntered;
    // An interceptor may answer while a write still runs, or make a value of its error.
    if (isWritten)
      await this.result!.catch((error: unknown) => {
        // It may only put the method's own refusal in other words.
        const isReworded =
          answer.status === 'rejected' &&
          [error, answer.reason].every((one) => isBusinessError(one) && !isForeignRefusal(one));
        throw isReworded ? answer.reason : error;
      });
    if (this.isTriedAgain) throw failedAfterWrite(call, triedAgain('An interceptor'));
    if (answer.status === 'fulfilled') return answer.value;
    if (!isWritten) throw answer.reason;
    throw failedAfterWrite(call, answer.reason, EFFECTS[call.record.effect].isIdempotent && isOutage(answer.reason));
  }

  enter(method: () => unknown): Promise<unknown> {
    const { call, context } = this;
    if (this.result && call.isWrite) {
      this.isTriedAgain ||= this.hasReturned;
      return this.isTriedAgain ? Promise.reject(triedAgain('An interceptor')) : this.result;
    }
    if (this.hasEnded) return Promise.reject(ALREADY_ENDED);
    return (this.result = lastValueOf(method, context).then((value) => {
      this.hasReturned = true;
      if (call.tool.onlyStarts) return value;
      if (this.hasEnded && call.isWrite) refuseIfGivenUp(value, context);
      // Before an interceptor can make `{}` of it.
      requireData(value);
      return value;
    }));
  }

  failWith(error: unknown): void {
    this.result &&= Promise.reject(error);
    this.result?.catch(() => undefined);
  }

  notePartial(why: string): void {
    this.call.partialResult = { code: 'invalid_result', message: why };
  }

  /** For a timeout or a cancel. A write that has begun is left to finish, so that its outcome is known. */
  abandon(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    if (this.call.isWrite && this.hasEntered) return;
    this.abandoned.reject(ALREADY_ENDED);
    this.onAbandon?.();
  }
}

/** Whoever asks for a finished write again has thrown its work away, as a transaction does that retries a failed COMMIT. */
export const triedAgain = (who: string): Error =>
  new Error(
    `${who} asked for a write again after it had returned, so its work may have been rolled back. It was not run again. ` +
      "To retry it, give the tool effect: 'idempotent-write', and let the error through.",
  );

/** Such as a COMMIT that fails. Even a 4xx then does not say that nothing was written, so it must not pass for one. */
function failedAfterWrite(call: CallInFlight, error: unknown, mayRetry = false): CallFailure {
  call.logUnexpected(error);
  const { code, message } = toCallError(error);
  return Object.assign(new CallFailure(mayRetry ? 'unavailable' : code, message), { cause: error });
}
