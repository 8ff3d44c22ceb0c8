import { Injectable } from '@nestjs/common';
import { StoredRuns } from '../../host/stored-runs.js';
import { type Tenant, tenantAsText } from '../../run/settings/owners.js';
import { StoreAccess } from '../../store/store-access.js';
import { allRuns, type RunHeader, type RunStore } from '../../store/store.js';
import { allCallsOf, callOf, stepsOfWorkflow } from '../../types/call-record.js';
import { InputError, RefusalError } from '../../types/errors.js';
import { idOf, isParked, type RunUser, type Unresolved } from '../../types/run.js';
import { aFunction, anything, rule, shape } from '../../util/check-options.js';
import { logFailure, logWarning } from '../../util/log.js';
import { currentRunId } from '../../util/run-context.js';
import { quote } from '../../util/text.js';
import { leftBy, unresolvedIn } from '../workflow/outcome.js';
import { callsInDoubt } from '../writes/ledger/unknown-writes.js';

const anAge = rule('a number from 0', (ms) => Number.isFinite(ms) && ms >= 0);
const checkAges = shape({ olderThanMs: anAge, parkedForMs: anAge }, ['olderThanMs']);

export interface RunAges {
  /** The runs that ended at least this long ago are deleted. */
  olderThanMs: number;
  /** The runs that have been parked at least this long are cancelled. Default: none is. */
  parkedForMs?: number;
}

/** An operator's chores: deleting runs, and giving old ones their tenants. None of them checks a user. */
@Injectable()
export class Retention {
  constructor(
    private readonly access: StoreAccess,
    private readonly stored: StoredRuns,
  ) {}

  async deleteOld(ages: RunAges): Promise<number> {
    checkAges(ages, 'deleteOldRuns(): options');
    const { olderThanMs, parkedForMs } = ages;
    const store = await this.access.store();
    if (parkedForMs !== undefined) await this.cancelParkedSince(store, Date.now() - parkedForMs);
    return store.deleteEndedBefore(Math.floor(Date.now() - olderThanMs) + 1);
  }

  async deleteOfUser(id: RunUser['id'], options: { tenant?: Tenant | null }): Promise<number> {
    const userId = idOf({ id })?.toString();
    if (userId === undefined) throw new InputError("deleteUserRuns() takes a user's id.");
    shape({ tenant: anything })(options, 'deleteUserRuns(): options');
    const store = await this.access.store();
    const tenant =
      options.tenant === undefined
        ? await onlyTenantOf(store, userId)
        : tenantAsText(options.tenant, 'the one given to deleteUserRuns()');

    const filter = { userId, inReachOf: { tenant, crossesTenants: false } };
    const unfinished = new Set<string>();
    // A late outcome may have made an undo due in a run that has ended.
    for (const only of ['open', 'in doubt'] as const) {
      for await (const run of allRuns(store, { ...filter, only })) {
        unfinished.add(run.id);
        // A tool may delete its own user, and a cancel would wait for that tool to end.
        if (run.id !== currentRunId()) await this.cancel(run);
      }
    }
    for (const runId of unfinished) await this.logWritesLeftBy(runId);
    return store.deleteOf({ userId, tenant });
  }

  async assignTenants(tenantOfUser: (userId: string) => unknown): Promise<number> {
    aFunction(tenantOfUser, 'The argument of assignTenants()');
    const store = await this.access.store();
    const asked = new Set<string>();
    let count = 0;
    for await (const { userId = '' } of allRuns(store, { only: 'unlabelled' })) {
      if (asked.has(userId)) continue;
      asked.add(userId);
      const given = await tenantOfUser(userId);
      // A user whom the application cannot place must not be locked out.
      if (given === undefined) continue;
      count += await store.label({ userId, tenant: tenantAsText(given, 'the one given to assignTenants()') });
    }
    return count;
  }

  /** One run that cannot be cancelled must not stop every night's job. */
  private async cancelParkedSince(store: RunStore, time: number): Promise<void> {
    for await (const run of allRuns(store, { only: 'open' })) {
      try {
        const { state } = (isParked(run.status) && (await this.access.load(run.id, run))) || {};
        if (state && isParked(state.status) && state.lastFactAt <= time) await this.cancel(run);
      } catch (error) {
        logFailure(`The parked run ${run.id} could not be cancelled`, error);
      }
    }
  }

  private async cancel(run: RunHeader): Promise<void> {
    await this.stored.cancelRun(run).catch((error: unknown) => {
      if (!(error instanceof RefusalError && error.code === 'not_found')) throw error;
    });
  }

  /** Once the run is deleted, the log is all that a person can find these writes by. */
  private async logWritesLeftBy(runId: string): Promise<void> {
    const { state } = (await this.access.load(runId)) ?? {};
    if (!state) return;
    const unknown = callsInDoubt(state).map(({ id, tool }): Unresolved => ({ callId: id, tool, reason: 'unknown' }));
    const halfDone = allCallsOf(state).flatMap((call) => (call.hasSteps ? leftBy(stepsOfWorkflow(call)) : []));
    const left = new Map([...halfDone, ...unresolvedIn(state.calls), ...unknown].map((one) => [one.callId, one]));
    for (const { callId, tool, reason } of left.values()) {
      const { key } = callOf(state.calls, callId);
      logWarning(`Run ${runId} is being deleted, and leaves its write ${tool} as ${reason} (idempotency key ${key}).`);
    }
  }
}

async function onlyTenantOf(store: RunStore, userId: string): Promise<string | undefined> {
  const tenants = new Set<string | undefined>();
  for await (const { tenant, isUnlabelled } of allRuns(store, { userId })) {
    if (isUnlabelled || tenants.add(tenant).size === 1) continue;
    const names = [...tenants].map((one) => (one === undefined ? 'none' : quote(one)));
    throw new InputError(
      `Nothing was deleted: the id ${quote(userId)} has runs in several tenants, such as ${names.join(' and ')}. ` +
        'Say which, as in deleteUserRuns(id, { tenant }), where null means none.',
    );
  }
  return [...tenants][0];
}
