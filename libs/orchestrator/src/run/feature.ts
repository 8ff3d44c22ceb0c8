import type { CallInFlight } from '../call/call-in-flight.js';
import type { ModelCall, Reply } from '../model/model.js';
import type { Expansion } from '../plan/evaluate/expand.js';
import type { Step } from '../plan/step.js';
import type { IsPrivate } from '../schema/path/probes.js';
import type { StoreAccess } from '../store/store-access.js';
import type { RunIndex, RunMemory } from '../store/store.js';
import type { Tool } from '../tools/tool.js';
import type { CallRecord } from '../types/call-record.js';
import type { CallFailure } from '../types/errors.js';
import type { Owner } from '../types/owner.js';
import type { Outcome } from '../types/run.js';
import type { ActiveRun, RunSettings } from './active-run.js';
import type { Mail } from './mailbox.js';
import type { Task } from './run-factory.js';
import type { Fact, Started } from './state/facts.js';
import type { RunState } from './state/state.js';
import type { ModelExchange, Question } from './turn/ask-model.js';

/** `false` says that the run was suspended first, and the next process must finish this work. */
type Work = Promise<boolean | void> | void;

/** The moments of a run at which a feature can act. `ActiveRun.tell` calls each feature in turn. */
export interface RunMoments {
  /** It may add fields to the first fact of a new run, which is not recorded yet. */
  onCreate(run: ActiveRun, started: Started, task: Task): void;
  /** A stored run has been taken up, and has read its mailbox. */
  onResume(run: ActiveRun): Work;
  /** This process is about to go on with a run that has a model. */
  beforeTurns(run: ActiveRun): Work;
  beforeSteps(run: ActiveRun): Work;
  onExpansion(run: ActiveRun, expansion: Expansion): void;
  /** It may add fields to the fact. */
  beforeRecord(run: ActiveRun, fact: Fact): void;
  afterRecord(run: ActiveRun, fact: Fact): void;
  /** The call's stages have recorded its outcome, or parked it. */
  afterCall(run: ActiveRun, call: CallInFlight): void;
  /** Every step of the turn has an outcome. */
  afterSteps(run: ActiveRun): Work;
  /** However the turn has ended. */
  afterTurn(run: ActiveRun): void;
  /** `held` are the steps that wait for a call that has parked. */
  beforePark(run: ActiveRun, held: readonly Step[]): Work;
  /** The run is about to park or end, and takes no more mail. */
  beforeStop(run: ActiveRun): Work;
  onMail(run: ActiveRun, mail: readonly Mail[]): Work;
  /** It may add fields to what the run leaves to its conversation. */
  onMemory(run: ActiveRun, memory: RunMemory): void;
  /** The fact could not be saved, since another process has taken the run over. */
  onLost(run: ActiveRun, fact: Fact): void;
}

/** What the engine asks. `ActiveRun.ask` gives the first feature's answer. */
export interface RunQuestions {
  /** Whether this step of a new reply is running already. It is asked about each, in order. */
  hasStarted(run: ActiveRun, step: Step): boolean | undefined;
  /** The steps of a turn, which have just been recorded, in the order that the scheduler should take them. */
  arrange(run: ActiveRun, steps: readonly Step[]): Promise<readonly Step[]> | undefined;
  /** True if a call of this tool may have to wait for a person, though the tool has no `approval`. */
  mayHold(run: ActiveRun, tool: Tool): true | undefined;
  /** Why a call of a reply, or its whole plan, cannot run as it is written. */
  faultOf(run: ActiveRun, call: ModelCall): CallFailure | undefined;
  /** Tells the values that the model must not learn, not even by tests on them. */
  privacyTest(run: ActiveRun): IsPrivate | undefined;
  /** The model has answered. True if it is to be asked again all the same. */
  goesOn(run: ActiveRun): true | undefined;
  /** The run's answer, if its model has given an empty reply and that is not to fail it. */
  answerIfSilent(run: ActiveRun): string | undefined;
  /** The outcome of a call that is ended without running, if it is not `outcome`. */
  outcomeIfClosed(run: ActiveRun, call: CallRecord, outcome: Outcome): Outcome | undefined;
  /** Ends a group of the feature's own, whose calls have all ended. */
  sumUp(run: ActiveRun, group: CallRecord, usedFallback: boolean): Promise<void> | undefined;
}

/** How a feature takes part in a run, beside its stages. `features.ts` lists them. */
export interface RunFeature extends Partial<RunMoments>, Partial<RunQuestions> {
  /** Around the request for one turn's reply. */
  aroundAsk?(run: ActiveRun, question: Question, next: (question: Question) => Promise<Reply>): Promise<Reply>;
  /** Around each request to the model, inside the hooks. `next` sends it. */
  aroundRequest?(
    run: ActiveRun,
    exchange: ModelExchange,
    next: (exchange: ModelExchange) => Promise<Reply>,
  ): Promise<Reply>;
  /** It may change the settings of a run, or of a search for its tools. */
  configure?(settings: RunSettings): void;
  /** What a store keeps beside the facts of a run that has stopped. `run` is given if this process has been running it. */
  index?(state: RunState, run?: ActiveRun): Partial<RunIndex> | undefined;
  /** A stored run that has parked or ended has work for a process. */
  isDue?(state: RunState): boolean;
  /** Cancelling the run makes calls, which must act for its owner. */
  callsWhenCancelled?(state: RunState): boolean;
  /** Applies what has become known of a run since it ended, which is in none of its facts. */
  readLate?(access: StoreAccess, state: RunState, owner: Owner): Promise<unknown>;
}
