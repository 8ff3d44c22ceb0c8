import type { AttemptStage, Stage } from '../../call/call-in-flight.js';
import { skipped } from '../../call/outcome.js';
import { outcomeFact } from '../../call/record.js';
import { writesNote } from '../../prompt/summary.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { RunFeature } from '../../run/feature.js';
import { callOf, type CallRecord, hasExpired, isWaiting } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { pick } from '../../util/json.js';
import { waitingCalls } from '../waiting/waiting-calls.js';
import { writesOf } from '../writes/ledger/unknown-writes.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    /** It is about to park or end, so its model could not be shown another message. */
    takesNoMessages?: boolean;
  }
}

const STEERED = new CallFailure(
  'interrupted',
  'Not run: the user has sent a new message. Send it again only if that message allows it.',
);

const hasUnseen = ({ root: { state } }: ActiveRun): boolean => state.added.length > state.shown;

/** A workflow that has started finishes, and so does a write. */
const isStillToStart = ({ workflow, undoes, key }: CallRecord): boolean => !(workflow ?? undoes ?? key);

/** False if the run can no longer take it. From here on no write starts until its model has seen the message. */
export function addMessage(run: ActiveRun, text: string, mail?: string): boolean {
  const { state, stop, turn } = run;
  const isParking = turn && !turn.wake && [...run.calls.values()].some(isWaiting);
  if (run.takesNoMessages || isParking || stop.cause || state.ending || state.status !== 'running') return false;
  run.record({ type: 'message_added', text, mail });
  for (const one of [run, ...(run.threads?.values() ?? [])])
    for (const call of one.calls.values()) dropIfAsking(one, call);
  return true;
}

/** The run must not park to ask a person about something that the message may have overtaken. */
function dropIfAsking(run: ActiveRun, call: CallRecord): void {
  if (!isWaiting(call) || run.root.threads?.has(call.id) || !hasUnseen(run)) return;
  const waits = call.child ? waitingCalls(call.child.calls).map(({ callId }) => callOf(run.calls, callId)) : [call];
  if (call.workflow || waits.some(({ workflow, waiting }) => workflow ?? waiting!.on === 'settle')) return;
  const done = call.child && writesNote(writesOf(call.child));
  const stopped = done && new CallFailure('interrupted', `Stopped, since the user has sent a new message. ${done}`);
  run.record(
    outcomeFact(
      call,
      stopped ? { status: 'failed', error: pick(stopped, ['code', 'message']), attempts: 1 } : skipped(STEERED),
    ),
  );
  run.turn?.wake?.(call.id);
}

export const steering: RunFeature = {
  onMail(run, mail) {
    const { added, pauses } = run.state;
    for (const { token, message } of mail)
      if (message?.pauses === pauses && !hasExpired(message) && !added.some((one) => one.mail === token))
        addMessage(run, message.text, token);
  },
  afterCall: (run, { record }) => dropIfAsking(run, record),
  aroundAsk(run, question, next) {
    if (hasUnseen(run) && !run.parent) run.record({ type: 'messages_shown' });
    // A child is never shown the message, so it could only send its skipped write again and again.
    else if (hasUnseen(run) && run.settled.some(({ outcome }) => outcome!.error?.message === STEERED.message))
      run.stop.interrupt('cancelled');
    // This request is for the summary, after which there is no other.
    run.takesNoMessages = run.state.turns >= run.settings.limits.maxTurns;
    return next(question);
  },
  goesOn(run) {
    run.takesNoMessages = !!run.parent || !hasUnseen(run);
    if (run.takesNoMessages) return undefined;
    run.record({ type: 'messages_shown' });
    return true;
  },
  beforeStop(run) {
    run.takesNoMessages = true;
  },
};

export const skipIfSteered: Stage = ({ spec, approval, client }, next) =>
  EFFECTS[spec.effect].isWrite || approval || client
    ? (call) => (hasUnseen(call.run) && isStillToStart(call.record) ? Promise.resolve(skipped(STEERED)) : next(call))
    : next;

export const holdBackIfSteered: AttemptStage = ({ spec }, next) =>
  EFFECTS[spec.effect].isWrite
    ? (call, onEntry) =>
        hasUnseen(call.run) && isStillToStart(call.record) ? Promise.reject(STEERED) : next(call, onEntry)
    : next;
