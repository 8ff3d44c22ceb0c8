import { setMaxListeners } from 'node:events';
import { Inject, Injectable, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import { ConfigurationError } from '../core/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import { fold, type RunState } from '../run/state.js';
import { type Coordinator, LocalCoordinator } from './coordinator.js';
import { upgradeFact } from './format.js';
import type { RunHeader, RunStore, StoredFact } from './store.js';

export interface StoredRun {
  header: RunHeader;
  state: RunState;
}

const RUN_ID = /^[\da-f-]{36}$/;

/** Opens the module's store, reads runs from it, and closes it once they have all stopped. */
@Injectable()
export class StoreAccess implements OnApplicationBootstrap, OnApplicationShutdown {
  readonly coordinator: Coordinator;
  private readonly closing = new AbortController();
  private opened?: Promise<void>;

  constructor(@Inject(ORCHESTRATOR_OPTIONS) private readonly options: { store?: RunStore }) {
    this.coordinator = options.store?.coordinator ?? new LocalCoordinator();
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

  async load(id: unknown): Promise<StoredRun | undefined> {
    const store = await this.store();
    const header = typeof id === 'string' && RUN_ID.test(id) ? await store.find(id) : undefined;
    const facts = header ? await this.facts(header.id, 0) : [];
    return header && facts.length > 0 ? { header, state: fold(header.id, facts) } : undefined;
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    return (await (await this.store()).facts(id, from)).map(upgradeFact);
  }
}
