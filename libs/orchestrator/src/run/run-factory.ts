import { Inject, Injectable, Optional } from '@nestjs/common';
import { Subject } from 'rxjs';
import type { ClientRequest } from '../features/retries/client-request.js';
import { forcedToolOf, isChatModel } from '../model/model-options.js';
import { buildModel, mergeModels, ModelProvider } from '../model/models.js';
import { requirePrice } from '../model/price.js';
import { maxWaitOf } from '../policies/policy.js';
import { withShorterPrompts } from '../prompt/shorter-prompts.js';
import { outputValidator } from '../schema/results/output-schema.js';
import { permissionsOf, permits, type ToolPermissions } from '../tools/permissions.js';
import { ToolRegistry } from '../tools/registry.js';
import { ToolSearch } from '../tools/search/tool-search.js';
import { Toolset } from '../tools/toolset.js';
import { CallFailure, ConfigurationError } from '../types/errors.js';
import type { RunInput } from '../types/messages.js';
import { DEFAULT_LIMITS, idOf } from '../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import type { Caller } from '../types/tool-context.js';
import { explained, overlay } from '../util/check-options.js';
import { StopSignal } from '../util/stop-signal.js';
import { ActiveRun, type RunSettings, type Tracer } from './active-run.js';
import { partsOf } from './features.js';
import { type RunStop, STOP_MESSAGES } from './run-stop.js';
import { Assistants, type ResolvedAssistant } from './settings/assistants.js';
import { toMessages } from './settings/input.js';
import { type RunDefaults, type RunOptions, userOf } from './settings/options.js';
import { Owners } from './settings/owners.js';
import { saveOptions } from './settings/saved-options.js';
import type { Listener, RunEvent } from './state/events.js';
import { FACTS_VERSION, type Started } from './state/facts.js';
import { emptyState, type RunState } from './state/state.js';
import { compileGivenPlan, type GivenPlan } from './steps/run-steps.js';

export const TELEMETRY = Symbol('TELEMETRY');
export const KEEPS_TRACES = Symbol('KEEPS_TRACES');

/** What a new run is to do. */
export type Task = ({ input: RunInput } | (GivenPlan & { plan: unknown })) & {
  client?: ClientRequest;
  /** Its caller will come back for the answer, so leaving does not cancel it. */
  outlivesCaller?: boolean;
};

/** What a run sets for itself. */
export type OwnOptions = Pick<RunOptions, 'system' | 'model' | 'limits' | 'output'> & {
  plans?: boolean;
  permissions: ToolPermissions[];
};

/** Joins a run's options, its assistant's and the module's, and makes the run. */
@Injectable()
export class RunFactory {
  /** The events of every run of this process. They share their values with the runs. */
  readonly events$ = new Subject<RunEvent>();
  private readonly closing = new StopSignal();

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly defaults: RunDefaults,
    @Inject(TELEMETRY) private readonly telemetry: (Tracer & { hasSdk: boolean }) | null,
    private readonly owners: Owners,
    private readonly assistants: Assistants,
    private readonly registry: ToolRegistry,
    private readonly search: ToolSearch,
    private readonly provider: ModelProvider,
    @Optional() @Inject(KEEPS_TRACES) private readonly keepsTraces: boolean | undefined,
  ) {}

  onModuleDestroy(): void {
    this.closing.stop(new CallFailure('cancelled', STOP_MESSAGES.shutting_down));
  }

  /** The settings that a new run has, given options that have been checked. */
  async settingsFor(options: RunOptions, stop = this.closing): Promise<RunSettings> {
    this.assistants.refuseUndefined(options);
    const [user, { request }] = [userOf(options), options];
    const assistant = await this.assistants.resolve(this.assistants.nameFor(options.assistant), user, stop);
    const { system, model, limits, output } = options;
    return this.join({ user, tenant: this.owners.of(user).tenant, request }, assistant, {
      system,
      model,
      limits,
      output,
      permissions: permissionsOf(options),
    });
  }

  /** A new run with its first fact, which is not recorded yet. Whatever is wrong with it is thrown here. */
  async create(
    id: string,
    task: Task,
    options: RunOptions,
    stop: RunStop,
    listener?: Listener,
  ): Promise<{ run: ActiveRun; started: Started }> {
    const input = 'input' in task ? toMessages(task.input) : [];
    const settings = await this.settingsFor(options, stop);
    const run = this.open(emptyState(id), settings, stop, listener);
    if ('input' in task) run.model();
    else run.plan = compileGivenPlan(run, task);

    const plan = 'plan' in task ? JSON.parse(JSON.stringify(task.plan)) : undefined;
    const started: Started = {
      type: 'started',
      version: FACTS_VERSION,
      input,
      plan,
      author: 'plan' in task ? task.author : undefined,
      userId: idOf(settings.caller.user),
      tenant: settings.caller.tenant,
      options: saveOptions(id, options, settings),
    };
    void run.tell('onCreate', started, task);
    return { run, started };
  }

  open(state: RunState, settings: RunSettings, stop: RunStop, listener?: Listener): ActiveRun {
    return new ActiveRun(state, settings, stop, {
      hasListeners: () => listener !== undefined || this.events$.observed,
      emit: (event) => {
        this.events$.next(event);
        listener?.(event);
      },
    });
  }

  join(caller: Caller, assistant: ResolvedAssistant, own: OwnOptions): RunSettings {
    const { defaults, registry, telemetry } = this;
    if (!registry.hasDecoratedTools) {
      throw new ConfigurationError('The tools are not known until the application has started. Call app.init() first.');
    }
    const model = mergeModels(defaults.model, assistant.model, own.model);
    const forced = isChatModel(model) ? undefined : forcedToolOf(model?.params);
    const output = own.output ?? assistant.output;
    const limits = overlay(DEFAULT_LIMITS, defaults.limits, assistant.limits, own.limits);
    const settings: RunSettings = {
      assistant: assistant.name,
      caller,
      toolset: new Toolset(registry, this.search, permits(assistant, ...own.permissions), caller.user, forced),
      limits,
      maxWaitMs: maxWaitOf(defaults),
      injectionGuard: assistant.injectionGuard ?? defaults.injectionGuard,
      private: defaults.private?.concat(assistant.private ?? []) ?? assistant.private,
      hasModel: !!model,
      ownModel: own.model,
      keepsTraces: !!this.keepsTraces,
      system: own.system ?? assistant.system ?? defaults.system,
      plans: own.plans ?? assistant.plans ?? defaults.plans ?? true,
      output: output && explained('options.output', () => outputValidator(output)),
      hooks: assistant.hooks,
      tracer: telemetry?.hasSdk ? telemetry : undefined,
      buildModel: (calls, budget) => {
        requirePrice(model, limits.maxCost);
        return buildModel(model, this.provider, (one) => withShorterPrompts(one, calls), budget);
      },
    };
    for (const configure of partsOf('configure')) configure(settings);
    return settings;
  }
}
