import type { RunSeat } from '../../host/capacity.js';
import { resultOf } from '../../run/endings.js';
import type { Listener } from '../../run/state/events.js';
import { ownerOfRun, type Stamped, type Started } from '../../run/state/facts.js';
import { emptyState, fold, type RunState } from '../../run/state/state.js';
import { toRun } from '../../run/state/view.js';
import type { StoredFact } from '../../store/store.js';
import { RefusalError } from '../../types/errors.js';
import type { Owner } from '../../types/owner.js';
import type { Run } from '../../types/run.js';
import { logFailure } from '../../util/log.js';
import { digestOf } from '../../util/portable-names.js';
import type { StopSignal } from '../../util/stop-signal.js';
import type { ClientRequest, EarlierRun, RequestLog } from './client-request.js';
import { progressOf, retell } from './progress.js';
import { hasWaited, hasWrites, refuseOtherUseOfKey, verdictByKey, verdictInChat } from './verdict.js';

/** How a request is to be served. */
export type Course =
  /** With the run that an earlier request started. Its events have been told. */
  | { answer: RunState }
  /** With a run of its own, which begins with these facts. */
  | { facts: StoredFact[] };

/** One request which, if it has a name, may turn out to be a retry. */
export class Retry {
  /** A digest of its name: its idempotency key, or the id of its chat's message. */
  readonly request: string | undefined;
  readonly owner: Owner;

  constructor(
    readonly started: Stamped<Started>,
    readonly key: string | undefined,
    readonly client: ClientRequest | undefined,
    private readonly seat: RunSeat | undefined,
  ) {
    this.owner = ownerOfRun(started);
    this.request = key === undefined ? client?.name : digestOf(JSON.stringify([this.owner.userId, key]), 43);
  }

  /**
   * The store's unique key for a run that follows `earlier`, so that of several equal requests only one starts a run.
   * No caller's key can hold a tab.
   */
  keyAfter(earlier: EarlierRun | undefined): string | undefined {
    if (this.request === undefined) return undefined;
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
    let facts = await factsOf(earlier);
    if (facts.length === 0) return { facts: [started] };
    let state = fold(earlier.id, facts);
    if (key !== undefined) refuseOtherUseOfKey(state.started!, started);

    const hasJoined = state.status === 'running';
    if (hasJoined) {
      // Without a key, the earlier run is cancelled if its own caller leaves, so nothing of it is told before its end.
      // The earlier run may itself be waiting for a seat.
      this.seat?.leave();
      if (stop) await earlier.join(stop, key === undefined ? undefined : listener);
      facts = await factsOf(earlier);
      state = fold(earlier.id, facts);
      if (key !== undefined) return { answer: state };
    }

    const verdict = key === undefined ? verdictInChat(state, client!, { ...earlier, hasJoined }) : verdictByKey(state);
    if (verdict === 'new') return { facts: [started] };

    if (verdict === 'answer') return { answer: retell(emptyState(earlier.id), facts, listener) };
    if (verdict === 'start over') return { facts: [{ ...started, retryOf: earlier.id }] };
    const { input, unknownWrites } = state.started!;
    return {
      facts: [{ ...started, input, unknownWrites, retryOf: earlier.id }, ...progressOf(facts, state, started.runId)],
    };
  }

  /** The caller's result, which rejects if the run failed. Once they have it, the same message is a new request. */
  async answered(state: RunState, log: RequestLog, own?: Run): Promise<Run> {
    const run = own ?? resultOf(toRun(state));
    const { request, key, client } = this;
    // A run that neither wrote nor waited needs no mark, since its request is just run again.
    if (request && key === undefined && client!.isConnected() && (hasWrites(state) || hasWaited(state))) {
      await log
        .markAnswered(this.owner, request, state.id)
        .catch((error: unknown) => logFailure(`Cannot note that run ${state.id} was answered`, error));
    }
    return run;
  }

  private async isAnew(earlier: EarlierRun): Promise<boolean> {
    return !this.client!.regenerates && (earlier.isAnswered || !!(await earlier.isOvertaken?.()));
  }
}

async function factsOf({ id, load }: EarlierRun): Promise<readonly StoredFact[]> {
  const facts = await load();
  if (facts) return facts;
  const message = 'The same request has already made changes, and is not run again. Its answer was too large to keep.';
  throw new RefusalError('already_ran', message, { runId: id });
}
