import { setMaxListeners } from 'node:events';
import { Inject, Injectable, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import { partsOf } from '../run/features.js';
import { fold, type RunState } from '../run/state/state.js';
import { ConfigurationError } from '../types/errors.js';
import { type Owner, ownerKey } from '../types/owner.js';
import { isOpen } from '../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { type Coordinator, LocalCoordinator } from './coordinator.js';
import { FactLog } from './fact-log.js';
import { StoreQueue, type UserStore } from './store-queue.js';
import type { RunHeader, RunStore } from './store.js';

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
    if (!isOpen(state)) for (const readLate of partsOf('readLate')) await readLate(this, state, header);
    return { header, state, log };
  }

  async logOf(run: Owner & { id: string }): Promise<FactLog> {
    return new FactLog(await this.storeFor(run), run);
  }
}
