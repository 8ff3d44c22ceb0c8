import { refused } from '../../call/outcome.js';
import { CallFailure } from '../../types/errors.js';
import { idOf } from '../../types/run.js';
import { FOR_RESULT, waitForResult } from './for-result.js';
import type { WaitingKind } from './kinds.js';

const NOBODY_TO_ASK = new CallFailure(
  'forbidden',
  'This call asks the user, and only a run whose user has an id can do that.',
);

/** A client tool has no method, so it waits at once for the answer of its run's owner. */
export const waitingForClient: WaitingKind = {
  ...FOR_RESULT,
  isForOwner: () => true,
  stage: ({ client }, next) =>
    client
      ? async (call) =>
          idOf(call.caller.user) === undefined ? refused(NOBODY_TO_ASK) : waitForResult(call, 'client', client)
      : next,
};
