import { Inject, Injectable } from '@nestjs/common';
import { maxWaitOf } from '../policies/policy.js';
import { Assistants } from '../run/settings/assistants.js';
import type { RunDefaults } from '../run/settings/options.js';
import type { RunState } from '../run/state/state.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import { asDueRun } from '../store/store.js';
import { RESERVED_NAME } from '../tools/options.js';
import { ToolRegistry } from '../tools/registry.js';
import { allCallsOf, mayBeUndone } from '../types/call-record.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { logWarning } from '../util/log.js';
import { quote } from '../util/text.js';

const OFFER_EVERY_MS = 500;

/** Leaves a run to the replicas that have its tools and its assistant, as the new ones of a rolling deploy do. */
@Injectable()
export class HandOver {
  /** The runs that this replica has been given, and has left. */
  private readonly left = new Map<string, { epoch: number; until: number; isOffered: boolean }>();

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly defaults: RunDefaults,
    private readonly access: StoreAccess,
    private readonly registry: ToolRegistry,
    private readonly assistants: Assistants,
  ) {}

  /** What the run needs that this replica lacks, if another may have it. */
  lackingFor(state: RunState): string | undefined {
    if (!this.access.coordinator.isShared) return undefined;
    const { assistant, permissions } = state.started!.options;
    if (assistant !== undefined && !this.assistants.has(assistant)) return `the assistant ${quote(assistant)}`;
    // A step that has run may have to be undone, and its tool says how.
    const needed = allCallsOf(state).filter((call) => !call.outcome || mayBeUndone(call));
    const lacking = [...needed.map(({ tool }) => tool), ...permissions.flatMap(({ tools = [] }) => tools)].find(
      (tool) => !this.registry.find(tool) && !RESERVED_NAME.test(tool),
    );
    return lacking && `the tool ${quote(lacking)}`;
  }

  /** False if this replica is to run it. Otherwise the others are offered it, and `lookAgain` is called in a moment. */
  leaves({ header, state }: StoredRun, lookAgain: () => Promise<unknown>): boolean {
    const { id, epoch } = header;
    const lacking = this.lackingFor(state);
    const entry = this.left.get(id) ?? { epoch, until: Date.now() + maxWaitOf(this.defaults), isOffered: false };
    // Another replica has taken it.
    if (lacking && entry.epoch !== epoch) return true;
    if (lacking && entry.until <= Date.now())
      logWarning(`No replica has taken run ${id}, so it goes on without ${lacking}.`);
    if (!lacking || entry.until <= Date.now()) return false;
    if (entry.isOffered) return true;

    // A queue could give it back to this replica each time.
    this.access.coordinator.send({ type: 'offer', run: asDueRun(header) });
    this.left.set(id, Object.assign(entry, { isOffered: true }));
    const look = async (): Promise<void> => {
      entry.isOffered = false;
      await lookAgain();
      if (!entry.isOffered) this.left.delete(id);
    };
    setTimeout(() => void look(), OFFER_EVERY_MS).unref();
    return true;
  }
}
