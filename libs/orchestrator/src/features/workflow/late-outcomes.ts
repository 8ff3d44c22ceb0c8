import { Injectable } from '@nestjs/common';
import { LocalClaims } from '../../host/local-claims.js';
import type { ActiveRun } from '../../run/active-run.js';
import { advance } from '../../run/run-loop.js';
import { RunStop } from '../../run/run-stop.js';
import { StoreAccess } from '../../store/store-access.js';
import { isOpen, type RunHeader } from '../../store/store.js';
import { indexOfEnded } from '../../store/stored-journal.js';
import type { Run } from '../../types/run.js';
import { logFailure } from '../../util/log.js';
import { lateFacts } from '../waiting/settlements.js';
import { lateUndosIn } from './late-undo.js';
import { unresolvedIn } from './outcome.js';

/** Sees to a run that has ended, once an `unknown` write of it has got its outcome. */
@Injectable()
export class LateOutcomes {
  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
  ) {}

  /** True if the run must be taken up, to undo a workflow. Otherwise the store is told that its settlements have been seen. */
  async needsUndo(header: RunHeader): Promise<boolean> {
    const store = await this.access.storeFor(header);
    // Counted first, so that one which comes in between leaves the run due.
    const { length } = await store.settlements(header.id, 0);
    const { state } = (await this.access.read(header, await this.access.logOf(header))) ?? {};
    if (!state || isOpen(state)) return false;
    if (lateUndosIn(state.calls, state.id).length > 0) return true;
    await store.append({
      id: header.id,
      epoch: header.epoch,
      from: state.factCount,
      facts: [],
      index: indexOfEnded(state, length),
    });
    return false;
  }

  /** Without a store, only a method that returns late can bring such an outcome, and it keeps its run in memory until then. */
  watchUnsaved(run: ActiveRun, executing: Promise<Run>): Promise<Run> {
    let queue: Promise<unknown> = executing;
    const undo = (): Promise<unknown> => this.claims.hold(`${run.runId} undo`, new RunStop(), () => undoUnsaved(run));
    run.onLateOutcome = () => {
      queue = queue
        .then(undo, undo)
        .catch((error: unknown) => logFailure(`Run ${run.runId} could not be undone`, error));
    };
    return executing;
  }
}

async function undoUnsaved(run: ActiveRun): Promise<void> {
  const { state, journal } = run;
  if (unresolvedIn(state.calls).length === 0) return;
  for (const fact of lateFacts(state, await journal.settlements(0))) run.record(fact);
  if (lateUndosIn(state.calls).length === 0) return;
  run.record({ type: 'resumed' });
  await advance(run);
}
