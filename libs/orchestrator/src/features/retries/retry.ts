import type { Start } from '../../host/start.js';
import type { Stamped, Started } from '../../run/state/facts.js';
import { emptyState, fold, type RunState } from '../../run/state/state.js';
import type { StoredFact } from '../../store/store.js';
import { RefusalError } from '../../types/errors.js';
import type { ClientRequest, EarlierRun } from './client-request.js';
import { progressOf, retell } from './progress.js';
import { hasWaited, mustGoOn, refuseOtherUseOfKey, verdictByKey, verdictInChat } from './verdict.js';

/** One request that has a name: its idempotency key, or the id of its chat's message. */
export class Retry {
  private readonly started: Stamped<Started>;
  private readonly key: string | undefined;
  private readonly client: ClientRequest | undefined;

  constructor(readonly start: Start) {
    [this.started, this.key, this.client] = [start.started, start.options.idempotencyKey, start.task.client];
  }

  /** Gives the earlier run if that answers the request, having told its events. Otherwise the new run is ready to be saved. */
  async prepareAfter(earlier: EarlierRun | undefined): Promise<RunState | undefined> {
    const { start } = this;
    Object.assign(start, { started: this.started, inherited: undefined });
    // This is unique in a store, so of several equal requests only one starts a run. No caller's key can hold a tab.
    start.row.idempotencyKey = earlier ? `\t${earlier.id}` : (this.key ?? `\t${start.row.request}`);
    const answer = earlier && (await this.decide(earlier));
    if (earlier && !answer) await start.caller?.seat.take();
    return answer;
  }

  /** Once a chat has its answer, the same message is a new request. One that neither wrote nor waited is run again anyway. */
  needsMark(state: RunState): boolean {
    return this.key === undefined && this.client!.isConnected() && (mustGoOn(state) || hasWaited(state));
  }

  private async decide(earlier: EarlierRun): Promise<RunState | undefined> {
    const { started, key, client } = this;
    const { run, caller } = this.start;
    if (key === undefined && !client!.regenerates && (earlier.isAnswered || (await earlier.isOvertaken?.())))
      return undefined;
    let facts = await factsOf(earlier);
    if (facts.length === 0) return undefined;
    let state = fold(earlier.id, facts);
    if (key !== undefined) refuseOtherUseOfKey(state.started!, started);

    const hasJoined = state.status === 'running';
    if (hasJoined) {
      // The earlier run may itself be waiting for a seat.
      caller?.seat.leave();
      // Without a key, the earlier run is cancelled if its own caller leaves, so nothing of it is told before its end.
      if (caller) await earlier.join(run.stop, key === undefined ? undefined : caller.listener);
      facts = await factsOf(earlier);
      state = fold(earlier.id, facts);
      if (key !== undefined) return state;
    }

    const verdict = key === undefined ? verdictInChat(state, client!, { ...earlier, hasJoined }) : verdictByKey(state);
    if (verdict === 'answer') return retell(emptyState(earlier.id), facts, caller?.listener);
    if (verdict !== 'new') this.start.started = { ...started, retryOf: earlier.id };
    if (verdict === 'go on') this.goOnFrom(facts, state);
    return undefined;
  }

  private goOnFrom(all: readonly StoredFact[], earlier: RunState): void {
    const { run, caller, started } = this.start;
    const { input, unknownWrites } = earlier.started!;
    const facts = progressOf(all, earlier, run.runId);
    Object.assign(started, { input, unknownWrites, at: Date.now() });
    // These are told only to its caller, since `events$` has had them already.
    this.start.inherited = { facts, apply: () => run.bytes.take(retell(run.state, facts, caller?.listener).bytes) };
  }
}

async function factsOf({ id, load }: EarlierRun): Promise<readonly StoredFact[]> {
  const facts = await load();
  if (facts) return facts;
  const message = 'The same request has already made changes, and is not run again. Its answer was too large to keep.';
  throw new RefusalError('already_ran', message, { runId: id });
}
