import { setMaxListeners } from 'node:events';
import { Inject, Injectable, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import { lateFacts, mayChange } from '../features/waiting/settlements.js';
import { apply, fold, type RunState } from '../run/state/state.js';
import { ConfigurationError } from '../types/errors.js';
import { type Owner, ownerKey } from '../types/owner.js';
import { runIdOfToken } from '../types/settle-token.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { type Coordinator, LocalCoordinator } from './coordinator.js';
import { FactLog } from './fact-log.js';
import { StoreQueue, type UserStore } from './store-queue.js';
import { isOpen, type RunHeader, type RunStore, type StoredFact } from './store.js';

export interface StoredRun {
  header: RunHeader;
  state: RunState;
  log: FactLog;
}

/** How many of its methods a store is asked at once, unless it says. */
const DEFAULT_CONCURRENCY = 32;

const RUN_ID = /^[\da-f-]{36}$/;

/** Opens the module's store, reads runs from it, and closes it once they have all stopped. */
@Injectable()
export class StoreAccess implements OnApplicationBootstrap, OnApplicationShutdown {
  readonly coordinator: Coordinator;
  private readonly closing = new AbortController();
  private readonly queue: StoreQueue;
  private opened?: Promise<void>;

  constructor(@Inject(ORCHESTRATOR_OPTIONS) private readonly options: { store?: RunStore }) {
    this.coordinator = options.store?.coordinator ?? new LocalCoordinator();
    this.queue = new StoreQueue(options.store?.concurrency ?? DEFAULT_CONCURRENCY);
    setMaxListeners(0, this.closed);
  }

  get isConfigured(): boolean {
    return this.options.store !== undefined;
  }

  get closed(): AbortSignal {
    return this.closing.signal;
  }

  async onApplicationBootstrap(): Promise<void> {
    if (this.isConfigured) await this.store();
  }

  async onApplicationShutdown(): Promise<void> {
    this.closing.abort();
    await this.opened?.then(
      () => this.options.store!.close(),
      () => undefined,
    );
  }

  async store(): Promise<RunStore> {
    const { store } = this.options;
    if (!store)
      throw new ConfigurationError("This needs a store. Add store: sqliteStore('runs.sqlite') to OrchestratorModule.");
    await (this.opened ??= store.open());
    return store;
  }

  /** The store, for work on one owner's runs. Owners take turns at it. */
  async storeFor(owner: Owner): Promise<UserStore> {
    return this.queue.storeFor(await this.store(), owner);
  }

  inTurn(owner: Owner, work: () => Promise<void>): Promise<unknown> {
    return this.queue.run(ownerKey(owner), work);
  }

  /** `asker` is whose turn it takes. */
  async find(id: unknown, asker: Owner = {}): Promise<RunHeader | undefined> {
    const store = await this.storeFor(asker);
    return typeof id === 'string' && RUN_ID.test(id) ? store.find(id) : undefined;
  }

  async load(id: unknown, asker?: Owner): Promise<StoredRun | undefined> {
    const header = await this.find(id, asker);
    return header && this.read(header, await this.logOf(header));
  }

  async read(header: RunHeader, log: FactLog): Promise<StoredRun | undefined> {
    await log.refresh();
    if (log.facts.length === 0) return undefined;
    const state = fold(header.id, log.facts);
    if (!isOpen(state)) await this.settleLate(state, header);
    return { header, state, log };
  }

  /** Applies the settlements that are in none of the run's facts, and gives the facts that stand for them. */
  async settleLate(state: RunState, asker: Owner): Promise<StoredFact[]> {
    // A retry's run has taken over calls whose tokens name the first run.
    const runIds = new Set([...state.calls.values()].filter(mayChange).map(({ token }) => runIdOfToken(token)!));
    const store = await this.storeFor(asker);
    const facts = lateFacts(state, (await Promise.all([...runIds].map((id) => store.settlements(id, 0)))).flat());
    const { factCount } = state;
    for (const fact of facts) apply(state, fact);
    for (const fact of await this.undosByFirstRun(state, asker)) {
      apply(state, fact);
      facts.push(fact);
    }
    // They are not stored, and so have no number.
    state.factCount = factCount;
    return facts;
  }

  /** A retry's run has copies of its first run's calls. A late outcome of one of those has that run undo their workflow. */
  private async undosByFirstRun({ id, calls, lastFactAt }: RunState, asker: Owner): Promise<StoredFact[]> {
    const firstRuns = new Set(
      [...calls.values()].flatMap(({ startsUndo, token }) => (startsUndo ? runIdOfToken(token)! : [])),
    );
    const facts: StoredFact[] = [];
    for (const firstRun of firstRuns) {
      const first = firstRun === id ? undefined : await this.load(firstRun, asker);
      for (const fact of first?.log.facts ?? []) {
        const undo = 'id' in fact && !calls.has(fact.id) ? first!.state.calls.get(fact.id) : undefined;
        if (undo?.outcome && calls.has(undo.undoes ?? '')) facts.push({ ...fact, runId: id, at: lastFactAt });
      }
    }
    return facts;
  }

  async logOf(run: Owner & { id: string }): Promise<FactLog> {
    return new FactLog(await this.storeFor(run), run);
  }
}
