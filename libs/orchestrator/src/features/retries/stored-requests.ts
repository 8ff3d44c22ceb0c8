import { Injectable } from '@nestjs/common';
import { RunFollower } from '../../host/follow/run-follower.js';
import type { Start } from '../../host/start.js';
import { fold } from '../../run/state/state.js';
import type { FactLog } from '../../store/fact-log.js';
import { StoreAccess } from '../../store/store-access.js';
import { LAST_POSITION, type NewRun, type RunHeader } from '../../store/store.js';
import type { Owner } from '../../types/owner.js';
import type { Run } from '../../types/run.js';
import { failOnStop } from '../../util/stop-signal.js';
import { settleLate } from '../waiting/late-settlements.js';
import type { EarlierRun, RequestLog } from './client-request.js';

/** Finds the runs of a request in the store, whichever process has them. */
@Injectable()
export class StoredRequests implements RequestLog {
  constructor(
    private readonly access: StoreAccess,
    private readonly follower: RunFollower,
  ) {}

  async latest(run: NewRun, known?: RunHeader): Promise<EarlierRun | undefined> {
    const named = await (await this.access.storeFor(run)).latestOf(run, run.request!);
    const header = known && known.position > (named?.position ?? -1) ? { ...known, isAnswered: true } : named;
    // The answer that a run gave when it parked no longer stands once it has gone on and not finished.
    return (
      header && this.earlierRun(header, header.isAnswered && !/^(?:running|failed|cancelled)$/.test(header.status))
    );
  }

  track(_start: Start, _earlier: unknown, execute: () => Promise<Run>): Promise<Run> {
    return execute();
  }

  async inTheWay(_run: NewRun, other: RunHeader): Promise<EarlierRun> {
    return this.earlierRun(other);
  }

  async markAnswered(owner: Owner, id: string): Promise<void> {
    await (await this.access.storeFor(owner)).markAnswered(id);
  }

  private earlierRun(header: RunHeader, isAnswered = false): EarlierRun {
    const { id, conversationId } = header;
    let log: FactLog | undefined;
    return {
      id,
      isAnswered,
      load: async () => {
        log ??= await this.access.logOf(header);
        await log.refresh();
        const { facts } = log;
        const late = facts.at(-1)?.type === 'ended' ? await settleLate(this.access, fold(id, facts), header) : [];
        return facts.toSpliced(-1, 0, ...late);
      },
      join: (stop, listener) =>
        this.follower
          .follow(header, listener ? 0 : Infinity)
          .pipe(failOnStop(stop))
          .forEach((event) => listener?.(event)),

      isOvertaken: async () => {
        if (conversationId === undefined) return false;
        const [latest] = await (
          await this.access.storeFor(header)
        ).conversation(header, conversationId, LAST_POSITION, 1);
        return latest?.id !== id;
      },
    };
  }
}
