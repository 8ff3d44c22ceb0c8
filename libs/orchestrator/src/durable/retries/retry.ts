import { logFailure } from '../../core/log.js';
import { digestOf } from '../../core/portable-names.js';
import type { Run } from '../../core/run.js';
import type { StopSignal } from '../../core/stop-signal.js';
import { resultOf } from '../../run/endings.js';
import type { Listener } from '../../run/events.js';
import type { Stamped, Started } from '../../run/facts.js';
import { emptyState, fold, type RunState } from '../../run/state.js';
import { toRun } from '../../run/view.js';
import type { RunSeat } from '../capacity.js';
import type { StoredFact } from '../store.js';
import type { ClientRequest, EarlierRun, RequestLog } from './client-request.js';
import { progressOf, retell } from './progress.js';
import { alreadyRan, hasWaited, hasWrites, refuseOtherUseOfKey, verdictByBody, verdictByKey } from './verdict.js';

/** How a request is to be served. */
export type Course =
  /** With the run that an earlier request started. Its events have been told. */
  | { answer: RunState }
  /** With a run of its own, which begins with these facts. */
  | { facts: StoredFact[] };

/** One request, which may turn out to be a retry. */
export class Retry {
  /** What its runs are found by, if anything. */
  readonly request: string | undefined;
  /** A caller without a user id who sends the same words as another has made a request of their own. */
  readonly isNew: boolean;

  constructor(
    readonly started: Stamped<Started>,
    private readonly key: string | undefined,
    private readonly client: ClientRequest | undefined,
    private readonly seat: RunSeat | undefined,
  ) {
    const { userId } = started;
    this.request = key === undefined ? client?.digest : digestOf(JSON.stringify([String(userId), key]), 43);
    this.isNew = this.request === undefined || (userId === undefined && !client?.mark);
  }

  /**
   * The store's unique key for a run that follows `earlier`, so that of several equal requests only one starts a run.
   * No caller's key can hold a tab.
   */
  keyAfter(earlier: EarlierRun | undefined): string | undefined {
    if (this.isNew) return undefined;
    return earlier ? `\t${earlier.id}` : (this.key ?? `\t${this.request}`);
  }

  /** Without a `stop`, nobody waits, and an earlier run that is still going is the answer. */
  async courseAfter(earlier: EarlierRun | undefined, stop?: StopSignal, listener?: Listener): Promise<Course> {
    if (!earlier) return { facts: [this.started] };
    const course = await this.decide(earlier, stop, listener);
    if ('facts' in course) await this.seat?.take();
    return course;
  }

  private async decide(earlier: EarlierRun, stop?: StopSignal, listener?: Listener): Promise<Course> {
    const { started, key, client } = this;
    if (key === undefined && (await this.isAnew(earlier))) return { facts: [started] };
    let facts = await earlier.load();
    if (!facts) throw alreadyRan('it was too large to keep');
    if (facts.length === 0) return { facts: [started] };
    let state = fold(earlier.id, facts);
    if (key !== undefined) refuseOtherUseOfKey(state.started!, started);

    const hasJoined = state.status === 'running';
    if (hasJoined) {
      // Without a key, the earlier run is cancelled if its own caller leaves, so nothing of it is told before its end.
      // The earlier run may itself be waiting for a seat.
      this.seat?.leave();
      if (stop) await earlier.join(stop, key === undefined ? undefined : listener);
      facts = (await earlier.load())!;
      state = fold(earlier.id, facts);
      if (key !== undefined) return { answer: state };
    }

    const verdict = key === undefined ? verdictByBody(state, client!, { ...earlier, hasJoined }) : verdictByKey(state);
    if (verdict === 'new') return { facts: [started] };
    if (started.userId === undefined && !client?.isPrivate) {
      if (hasWrites(state)) throw alreadyRan('the caller has no user id, and may be someone else');
      return { facts: [started] };
    }
    if (client?.onDoubtfulRetry && key === undefined && (await earlier.isFollowed?.())) client.onDoubtfulRetry();
    if (verdict === 'answer') return { answer: retell(emptyState(earlier.id), facts, listener) };
    if (verdict === 'start over') return { facts: [{ ...started, retryOf: earlier.id }] };
    const { input, unknownWrites } = state.started!;
    return {
      facts: [{ ...started, input, unknownWrites, retryOf: earlier.id }, ...progressOf(facts, state, started.runId)],
    };
  }

  /** The caller's result, which rejects if the run failed. Once they have it, the same words are a new request. */
  async answered(state: RunState, log: RequestLog, own?: Run): Promise<Run> {
    const run = own ?? resultOf(toRun(state));
    const { request, key, client } = this;
    // A run that neither wrote nor waited needs no mark, since its request is just run again.
    if (request && key === undefined && client!.getsAnswer(run) && (hasWrites(state) || hasWaited(state))) {
      await log
        .markAnswered(request, state.id, this.started.userId?.toString())
        .catch((error: unknown) => logFailure(`Cannot note that run ${state.id} was answered`, error));
    }
    return run;
  }

  private async isAnew(earlier: EarlierRun): Promise<boolean> {
    const { mark } = this.client!;
    return mark !== 'regenerate' && ((earlier.isAnswered && !mark) || !!(await earlier.isOvertaken?.()));
  }
}
