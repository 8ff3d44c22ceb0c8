import type { CallInFlight, Stage } from '../../call/call-in-flight.js';
import { outcomeOfAnswer, refused } from '../../call/outcome.js';
import type { Tool } from '../../tools/tool.js';
import type { Waiting } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { idOf } from '../../types/run.js';
import { newToken, withoutToken } from '../../types/settle-token.js';

export const waitFor = ({ on, expiresMs }: NonNullable<Tool['waits']>): Waiting => ({
  on,
  expiresAt: expiresMs && Date.now() + expiresMs,
});

/** A client tool waits at once, and a deferred one as soon as its method has started the work. */
export const waitForResult: Stage = ({ waits }, next) => {
  if (!waits) return next;
  if (waits.on === 'client')
    return async (call) => (idOf(call.caller.user) === undefined ? refused(NOBODY_TO_ASK) : waitFor(waits));
  return async (call) => {
    // The try that it is to repeat may have been settled while the model was thinking.
    const earlier = call.record.token ? undefined : call.earlierTry?.doubt;
    const known = earlier && (await call.scope.inheritedSettlement(earlier.token));
    if (known?.result !== undefined) return outcomeOfAnswer(call.record, known);
    if (known) call.earlierTry = undefined;
    call.token ??= tokenFor(call);
    const result = await next(call);
    const hasStarted = 'status' in result && result.status === 'ok' && call.hasSucceeded;
    return hasStarted ? waitFor(waits) : withoutToken(result, call.token);
  };
};

const NOBODY_TO_ASK = new CallFailure(
  'forbidden',
  'This call asks the user, and only a run whose user has an id can do that.',
);

/** The other system takes a call with the same key for the first one, and so will answer with that one's token. */
export const tokenFor = ({ record, earlierTry, scope }: CallInFlight): string =>
  record.token ?? earlierTry?.doubt?.token ?? newToken(scope.runId);
