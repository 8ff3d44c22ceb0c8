import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { concatMap, filter, firstValueFrom, timeout } from 'rxjs';
import { RunFollower } from '../../host/follow/run-follower.js';
import { LocalClaims } from '../../host/local-claims.js';
import { StoredRuns } from '../../host/stored-runs.js';
import { Owners } from '../../run/settings/owners.js';
import { ownerOfRun } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { StoreAccess } from '../../store/store-access.js';
import { InputError, RefusalError } from '../../types/errors.js';
import { isOwnedBy } from '../../types/owner.js';
import type { AnyUser } from '../../types/run.js';
import { addMessage } from './feature.js';
/** A run's process may have ended, and the next has the run within seconds. */
const MOST_WAIT_MS = 30_000;
/** The other process goes by its own clock. */
const GRACE_MS = 5_000;

/** Adds its owner's message to a run that is going. It resolves only once the process that has the run has recorded that. */
@Injectable()
export class Steering {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly claims: LocalClaims,
    private readonly stored: StoredRuns,
    private readonly follower: RunFollower,
  ) {}

  async steer(id: string, text: unknown, user: AnyUser): Promise<void> {
    if (typeof text !== 'string' || !text.trim())
      throw new InputError('"text" must be the message, as text that is not blank.');
    const asker = this.owners.of(user);
    const run = this.claims.get(id)?.run;
    if (run?.state.started && isOwnedBy(ownerOfRun(run.state.started), asker)) {
      refusePlan(run.state);
      if (!addMessage(run, text)) throw ended();
      return run.journal.commit();
    }
    if (!this.access.isConfigured)
      throw new RefusalError('run_ended', 'No run of yours with this id is going. Send the message as a new run.');

    const { header, state } = await this.stored.loadFor(id, asker);
    if (!isOwnedBy(header, asker)) throw new RefusalError('not_allowed', "Only a run's owner can steer it.");
    refusePlan(state);
    if (state.status !== 'running') throw ended();
    const token = randomUUID();
    const message = { text, pauses: state.pauses, expiresAt: Date.now() + MOST_WAIT_MS };
    await (await this.access.storeFor(header)).addSettlement(id, { token, result: null, message });
    this.access.coordinator.send({ type: 'settle', id });

    const isIn = async (): Promise<boolean> =>
      !!(await this.access.load(id, header))?.state.added.some(({ mail }) => mail === token);
    const busy = (): never => {
      throw new RefusalError('run_busy', 'The message was not added, since no process has the run yet. Send it again.');
    };
    const added$ = this.follower.follow(header, state.factCount).pipe(
      filter((event) => event.type === 'message_added' && event.text === text),
      concatMap(isIn),
      filter(Boolean),
      timeout({ first: MOST_WAIT_MS + GRACE_MS, with: busy }),
    );
    if (!(await firstValueFrom(added$, { defaultValue: false }))) throw ended();
  }
}

const ended = (): RefusalError =>
  new RefusalError('run_ended', 'The run has ended or is parked. Send the message as a new run.');

function refusePlan({ started }: RunState): void {
  if (started!.plan !== undefined)
    throw new InputError('A plan has no model that could read a message. Cancel it instead.');
}
