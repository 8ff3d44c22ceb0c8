import type { ActiveRun } from '../run/active-run.js';
import type { Task } from '../run/run-factory.js';
import type { RunOptions } from '../run/settings/options.js';
import type { Listener } from '../run/state/events.js';
import type { Stamped, Started } from '../run/state/facts.js';
import type { NewRun, RunHeader, RunStore, StoredFact } from '../store/store.js';
import { InputError } from '../types/errors.js';
import type { Owner } from '../types/owner.js';
import type { Run } from '../types/run.js';
import { STORABLE_NAME } from '../util/text.js';
import type { RunSeat } from './capacity.js';

/** A run that has been asked for, and is not saved yet. */
export interface Start {
  readonly run: ActiveRun;
  readonly task: Task;
  readonly options: RunOptions;
  /** Its first fact. */
  started: Stamped<Started>;
  /** Facts of an earlier run that it begins with, and what applies them once they are saved. */
  inherited?: { facts: StoredFact[]; apply(): void };
  /** What its store is told beside its facts. */
  readonly row: NewRun;
  /** Whoever waits for the run. One in the background has nobody. */
  readonly caller?: { seat: RunSeat; listener?: Listener };
}

export interface StartStage {
  /** `next` rejects with a `Conflict` if the run could not be saved, and may then be called again. */
  start(start: Start, next: () => Promise<Run>): Promise<Run>;
}

/** The store has another run of the same owner that is in the way. */
export class Conflict extends Error {
  constructor(
    readonly over: Awaited<ReturnType<RunStore['create']>>['conflict'],
    readonly run: RunHeader,
  ) {
    super(`Run ${run.id} is in the way.`);
  }
}

/** For a name that a caller gives to something of their own. */
export function checkOwnName(option: string, name: unknown, { userId }: Owner): void {
  if (typeof name !== 'string' || !STORABLE_NAME.test(name))
    throw new InputError(`${option} must be text of 1 to 200 characters.`);
  if (userId === undefined) throw new InputError(`${option} needs a user with an id, to whom it belongs.`);
}
