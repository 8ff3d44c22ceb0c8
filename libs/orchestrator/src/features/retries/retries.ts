import { Injectable } from '@nestjs/common';
import { checkOwnName, Conflict, type Start, type StartStage } from '../../host/start.js';
import { resultOf } from '../../run/endings.js';
import { toRun } from '../../run/state/view.js';
import { StoreAccess } from '../../store/store-access.js';
import type { Run } from '../../types/run.js';
import { logFailure } from '../../util/log.js';
import { digestOf } from '../../util/portable-names.js';
import type { RequestLog } from './client-request.js';
import { RecentRequests } from './recent-requests.js';
import { Retry } from './retry.js';
import { StoredRequests } from './stored-requests.js';

/** Serves a request that has a name, and so may be a retry of an earlier one. */
@Injectable()
export class Retries implements StartStage {
  constructor(
    private readonly access: StoreAccess,
    private readonly stored: StoredRequests,
    private readonly recent: RecentRequests,
  ) {}

  start(start: Start, next: () => Promise<Run>): Promise<Run> {
    const { task, options, started, row } = start;
    const [{ client }, { idempotencyKey: key }] = [task, options];
    if (key !== undefined) checkOwnName('idempotencyKey', key, row);
    Object.assign(started, { route: client?.route, chat: client?.chat });
    row.request = key === undefined ? client?.name : digestOf(JSON.stringify([row.userId, key]), 43);
    return row.request === undefined ? next() : this.serve(new Retry(start), next);
  }

  private async serve(retry: Retry, next: () => Promise<Run>): Promise<Run> {
    const { row, run, caller, task, options } = retry.start;
    const known = options.idempotencyKey === undefined ? task.client?.knownRun : undefined;
    const log: RequestLog = this.access.isConfigured ? this.stored : this.recent;
    for (let earlier = await log.latest(row, known); ;) {
      const answer = await retry.prepareAfter(earlier);
      if (answer && !caller) return toRun(answer);
      try {
        const result = answer ? resultOf(toRun(answer)) : await log.track(retry.start, earlier, next);
        if (retry.needsMark(answer ?? run.state))
          await log
            .markAnswered(row, result.id)
            .catch((error: unknown) => logFailure(`Cannot note that run ${result.id} was answered`, error));
        return result;
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        earlier = await log.inTheWay(row, error.run);
      }
    }
  }
}
