import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { defer, finalize, type Observable } from 'rxjs';
import { RunFactory, type Task } from '../run/run-factory.js';
import { RunStop } from '../run/run-stop.js';
import { DEFAULT_ASSISTANT } from '../run/settings/assistants.js';
import { checkRunOptions, type RunOptions, userOf } from '../run/settings/options.js';
import { Owners } from '../run/settings/owners.js';
import { eventFor, type Listener, type RunEvent } from '../run/state/events.js';
import { ownerOfRun, stamp, type Stamped, type Started } from '../run/state/facts.js';
import { apply } from '../run/state/state.js';
import { toRun } from '../run/state/view.js';
import { outlineOf } from '../store/outline.js';
import { SharedValues } from '../store/shared-values.js';
import { StoreAccess } from '../store/store-access.js';
import type { RunHeader } from '../store/store.js';
import { ConfigurationError, InputError } from '../types/errors.js';
import type { Run } from '../types/run.js';
import type { Caller } from '../types/tool-context.js';
import { eventsOf } from '../util/events-of.js';
import { pick } from '../util/json.js';
import { wrapIn } from '../util/wrap-in.js';
import { Capacity } from './capacity.js';
import { type LocalClaim, LocalClaims } from './local-claims.js';
import { Recovery } from './recovery.js';
import { RunHost } from './run-host.js';
import { RunRestorer } from './run-restorer.js';
import { START_STAGES } from './start-stages.js';
import { Conflict, type Start, type StartStage } from './start.js';

/** Starts runs. Its events share their values with the run, so they are not for code that may change them. */
@Injectable()
export class NewRuns {
  private stages?: StartStage[];

  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly factory: RunFactory,
    private readonly restorer: RunRestorer,
    private readonly host: RunHost,
    private readonly recovery: Recovery,
    private readonly moduleRef: ModuleRef,
  ) {}

  run(task: Task, options: RunOptions, listener?: Listener, stop = new RunStop()): Promise<Run> {
    const id = randomUUID();
    return this.claims.hold(id, stop, async (claim) => {
      checkRunOptions(options, 'options');
      const { signal } = options;
      const cancel = (): void => stop.interrupt('cancelled');
      if (signal?.aborted) cancel();
      signal?.addEventListener('abort', cancel);
      const seat = this.capacity.forCaller(this.owners.of(userOf(options)), stop);
      try {
        const wait = seat.take();
        if (wait) await wait;
        const start = await this.prepare(id, task, options, stop, { seat, listener });
        return await this.throughStages(start, () => this.execute(start, claim));
      } finally {
        seat.leave();
        signal?.removeEventListener('abort', cancel);
      }
    });
  }

  /** Each subscription starts a run. Unsubscribing cancels it, unless its caller can come back for it. */
  stream(task: Task, options: RunOptions): Observable<RunEvent> {
    return defer(() => {
      const stop = new RunStop();
      return eventsOf<RunEvent>((listener) => this.run(task, options, listener, stop)).pipe(
        finalize(() => options?.idempotencyKey === undefined && !task.outlivesCaller && stop.interrupt('cancelled')),
      );
    });
  }

  async runInBackground(task: Task, options: RunOptions): Promise<Pick<Run, 'id' | 'status'>> {
    const id = randomUUID();
    let handOn: (() => unknown) | undefined;
    const run = await this.claims.hold(id, new RunStop(), async ({ stop }) => {
      checkRunOptions(options, 'options');
      const start = await this.prepare(id, task, options, stop);
      await this.restorer.checkRestorable(start.started, stop);
      return this.throughStages(start, async () => {
        const { header } = await this.save(start);
        // A model that could not be stored is only in this process, so its run cannot go through the queue.
        handOn = start.started.options.unsavedModel
          ? () => void this.recovery.takeUpOwn(header, options.model!)
          : () => this.host.handOn(header, 'last');
        return toRun(start.run.state);
      });
    });
    await handOn?.();
    return pick(run, ['id', 'status']);
  }

  private async prepare(
    id: string,
    task: Task,
    options: RunOptions,
    stop: RunStop,
    caller?: Start['caller'],
  ): Promise<Start> {
    const { run, started } = await this.factory.create(id, task, options, stop, caller?.listener);
    if (!caller && started.userId === undefined)
      throw new InputError('A background run needs a user with an id, who can read it later.');
    if (this.access.isConfigured) {
      requireId(started, run.caller);
      started.userFields = this.restorer.userFieldsOf(run.settings);
    }
    const row = { id, ...ownerOfRun(started), assistant: run.settings.assistant ?? DEFAULT_ASSISTANT };
    return { run, task, options, started: stamp(started, id) as Stamped<Started>, row, caller };
  }

  private throughStages(start: Start, last: () => Promise<Run>): Promise<Run> {
    this.stages ??= START_STAGES.map((type) => this.moduleRef.get(type));
    return wrapIn(this.stages, last, (stage, next) => stage.start(start, next));
  }

  private async execute(start: Start, claim: LocalClaim): Promise<Run> {
    if (this.access.isConfigured) await this.host.attach(start.run, await this.save(start), claim);
    else begin(start);
    claim.run = start.run;
    return this.host.execute(start.run, claim);
  }

  private async save(start: Start): Promise<{ header: RunHeader; values: SharedValues }> {
    if (this.claims.closing.cause) throw this.claims.closing.asError();
    const { started, inherited, row } = start;
    const values = new SharedValues();
    const facts = [started, ...(inherited?.facts ?? [])].map((fact) => values.pack(fact));
    const store = await this.access.storeFor(row);
    const { conflict, run: header } = await store.create({ ...row, outline: outlineOf(started) }, facts);
    if (conflict) throw new Conflict(conflict, header);
    begin(start);
    return { header, values };
  }
}

function begin({ run: { state, audience }, started, inherited }: Start): void {
  apply(state, started);
  if (audience.hasListeners()) audience.emit(eventFor(started, state));
  inherited?.apply();
}

function requireId({ userId }: Started, { user }: Caller): void {
  if (userId === undefined && user) {
    throw new ConfigurationError(
      'The user has no "id", "userId" or "sub" that is text or a number, so nobody could read or delete this run. ' +
        'Give the run a user with one: { ...user, id: String(user._id) }.',
    );
  }
}
