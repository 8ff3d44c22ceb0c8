import { Inject, Injectable } from '@nestjs/common';
import { Observable, Subject } from 'rxjs';
import { overlay } from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import type { RunEvent } from '../core/events.js';
import type { RunInput } from '../core/messages.js';
import { DEFAULT_LIMITS, type Run, type RunUser } from '../core/run.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import type { Plan } from '../graph/plan-syntax.js';
import { Models } from '../model/model-options.js';
import { ToolCatalog } from '../tools/tool-catalog.js';
import { ToolExplorer } from '../tools/tool.explorer.js';
import { ActiveRun } from './active-run.js';
import { compileGivenPlan } from './given-plan.js';
import { toMessages } from './input.js';
import { checkRunOptions, type OrchestratorOptions, type RunOptions } from './options.js';
import { runToEnd, type Work } from './run-loop.js';
import { RunsInFlight } from './runs-in-flight.js';

@Injectable()
export class OrchestratorService {
  /** The events of every run, for audit. They hold arguments and results. */
  readonly events$: Observable<RunEvent>;
  private readonly audit$ = new Subject<RunEvent>();
  private readonly models: Models;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: OrchestratorOptions,
    private readonly catalog: ToolCatalog,
    private readonly explorer: ToolExplorer,
    private readonly inFlight: RunsInFlight,
  ) {
    this.events$ = this.audit$.asObservable();
    this.models = new Models(options.model);
  }

  /** Resolves when the run is `completed` or `limit_reached`. Otherwise rejects with a `RunError` that holds the run. */
  async run(input: RunInput, options: RunOptions = {}): Promise<Run> {
    const run = this.createRun(options);
    return this.start(run, this.conversation(input, options), options);
  }

  /**
   * Each subscription starts a run, and unsubscribing cancels it. The last event is `ended`, with the run;
   * after it the Observable completes, or errors as `run()` would reject.
   */
  stream(input: RunInput, options: RunOptions = {}): Observable<RunEvent> {
    return this.observe(options, () => this.conversation(input, options));
  }

  /**
   * Runs a plan, or its JSON text, with no model. It is `completed` once every step has a status, whichever that is.
   * An unsound plan rejects with a `PlanError`, and nothing runs.
   */
  async runPlan(plan: Plan | string, options: RunOptions = {}): Promise<Run> {
    const run = this.createRun(options);
    return this.start(run, { steps: compileGivenPlan(run, plan) }, options);
  }

  /** As `stream()`, for a plan. */
  streamPlan(plan: Plan | string, options: RunOptions = {}): Observable<RunEvent> {
    return this.observe(options, (run) => ({ steps: compileGivenPlan(run, plan) }));
  }

  private observe(options: RunOptions, workFor: (run: ActiveRun) => Work): Observable<RunEvent> {
    return new Observable<RunEvent>((subscriber) => {
      const run = this.createRun(options, (event) => subscriber.next(event));
      const work = workFor(run);
      subscriber.add(() => run.interrupt('cancelled'));
      this.start(run, work, options).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
    });
  }

  private conversation(input: RunInput, options: RunOptions): Work {
    return { input: toMessages(input), model: this.models.for(options.model) };
  }

  private createRun(options: RunOptions, listener?: (event: RunEvent) => void): ActiveRun {
    checkRunOptions(options, 'options');
    if (!this.explorer.hasExplored) {
      throw new ConfigurationError('The tools are not known until the application has started. Call app.init() first.');
    }
    const { request, user = (request as { user?: RunUser } | undefined)?.user, system = this.options.system } = options;
    const limits = overlay(DEFAULT_LIMITS, this.options.limits, options.limits);
    return new ActiveRun(
      {
        caller: { user, request },
        catalog: this.catalog.permitted(options),
        limits,
        system,
        plans: this.options.plans ?? true,
      },
      (event) => {
        this.audit$.next(event);
        listener?.(event);
      },
    );
  }

  private async start(run: ActiveRun, work: Work, { signal }: RunOptions): Promise<Run> {
    const cancel = (): void => run.interrupt('cancelled');
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    try {
      return await this.inFlight.track(run, () => runToEnd(run, work));
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }
}
