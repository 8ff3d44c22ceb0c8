import { Injectable } from '@nestjs/common';
import { LocalClaims } from '../../host/local-claims.js';
import type { Start, StartStage } from '../../host/start.js';
import type { ActiveRun } from '../../run/active-run.js';
import { advance } from '../../run/run-loop.js';
import { RunStop } from '../../run/run-stop.js';
import { StoreAccess } from '../../store/store-access.js';
import { withChildRuns } from '../../types/call-record.js';
import type { Run } from '../../types/run.js';
import { logFailure } from '../../util/log.js';
import { lateFacts } from '../waiting/late-settlements.js';
import { lateUndosIn } from './late-undo.js';
import { unresolvedIn } from './outcome.js';

/** Without a store, a method that returns after its run has ended may still make an undo due. It keeps that run in memory. */
@Injectable()
export class UnsavedUndos implements StartStage {
  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
  ) {}

  start({ run }: Start, next: () => Promise<Run>): Promise<Run> {
    const executing = next();
    if (this.access.isConfigured) return executing;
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
  if (unresolvedIn(withChildRuns(state.calls)).length === 0) return;
  for (const fact of lateFacts(state, await journal.readMail(0))) run.record(fact);
  if (lateUndosIn(state.calls).length === 0) return;
  run.record({ type: 'resumed' });
  await advance(run);
}
