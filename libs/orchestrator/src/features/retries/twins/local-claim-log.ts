import type { RunState } from '../../../run/state/state.js';
import type { TwinClaim } from '../../../store/store.js';
import { isOpen } from '../../../types/run.js';
import { RETRY_WINDOW_MS } from '../client-request.js';
import { type ClaimLog, type HeldClaim, type WritesSoFar, writesSoFar } from './claim.js';

const MOST_CLAIMS = 200_000;

interface Entry {
  claim: TwinClaim;
  /** Its run while that is going, and then only what a twin is told of it. */
  run: RunState | (Pick<HeldClaim, 'status' | 'endedAt'> & { writes: WritesSoFar });
}

/** Without a store: the claims of this process. */
export class LocalClaimLog {
  /** In the order that they were taken. */
  private readonly entries = new Map<string, Entry>();
  private prunedAt = 0;

  /** The log as this run uses it. */
  for(state: RunState): ClaimLog {
    return { read: async (digest) => this.read(digest), swap: async (...args) => this.swap(state, ...args) };
  }

  private read(digest: string): HeldClaim | undefined {
    const { claim, run } = this.entries.get(digest) ?? {};
    if (!claim || !run) return undefined;
    const writes = async (): Promise<WritesSoFar> => ('calls' in run ? writesSoFar(run) : run.writes);
    return {
      claim,
      status: run.status,
      endedAt: 'calls' in run ? undefined : run.endedAt,
      hasLostRequest: false,
      writes,
    };
  }

  /** A run's last swap notes its delivery, by when it has ended. */
  private swap(state: RunState, digest: string, claim: TwinClaim, holder?: string): boolean {
    if (this.entries.get(digest)?.claim.runId !== holder) return false;
    const { status, lastFactAt: endedAt } = state;
    this.entries.delete(digest);
    this.entries.set(digest, { claim, run: isOpen(state) ? state : { status, endedAt, writes: writesSoFar(state) } });
    this.prune();
    return true;
  }

  /** In batches, since a map is slow to find its first entry when many before it have been deleted. */
  private prune(): void {
    const now = Date.now();
    if (Math.abs(now - this.prunedAt) < 1_000 && this.entries.size <= MOST_CLAIMS) return;
    this.prunedAt = now;
    for (const [digest, { run }] of this.entries) {
      if ('calls' in run) continue;
      if (this.entries.size <= 0.9 * MOST_CLAIMS && run.endedAt! >= now - RETRY_WINDOW_MS) break;
      this.entries.delete(digest);
    }
  }
}
