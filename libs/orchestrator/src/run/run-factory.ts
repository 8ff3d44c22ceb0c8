import { randomUUID } from 'node:crypto';
import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { Subject } from 'rxjs';
import { explained, overlay } from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import { DEFAULT_LIMITS, idOf, type Limits, type RunUser } from '../core/run.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import type { Caller } from '../core/tool-context.js';
import { forcedToolOf, type ModelOverride, savedForm } from '../model/model-options.js';
import type { ChatModel, ModelOptions } from '../model/model.js';
import { buildModel, mergeModels, ModelProvider } from '../model/models.js';
import { outputValidator } from '../schema/output-schema.js';
import { loadTelemetry, type Telemetry } from '../telemetry/telemetry.js';
import { permits } from '../tools/permissions.js';
import { ToolRegistry } from '../tools/registry.js';
import { ToolSearch } from '../tools/search/tool-search.js';
import { Toolset } from '../tools/toolset.js';
import { ActiveRun, type RunSettings } from './active-run.js';
import { FACTS_VERSION, type RunEvent, type Started } from './facts.js';
import { checkRunOptions, type OrchestratorOptions, type RunOptions } from './options.js';
import { emptyState, type RunState } from './state.js';

export type Listener = (event: RunEvent) => void;

function mapLimits<From, To>(limits: Record<keyof Limits, From>, map: (limit: From) => To): Record<keyof Limits, To> {
  return Object.fromEntries(Object.entries(limits).map(([name, limit]) => [name, map(limit)])) as Record<
    keyof Limits,
    To
  >;
}

/** Makes runs: new ones from their options, and stored ones from their facts. */
@Injectable()
export class RunFactory implements OnModuleInit {
  /** The events of every run of this process. */
  readonly events$ = new Subject<RunEvent>();
  private telemetry?: Telemetry;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: OrchestratorOptions,
    private readonly search: ToolSearch,
    private readonly registry: ToolRegistry,
    private readonly provider: ModelProvider,
  ) {}

  modelFor(own: ModelOverride | undefined): ChatModel {
    return buildModel(mergeModels(this.options.model, own), this.provider);
  }

  async onModuleInit(): Promise<void> {
    const { telemetry = {} } = this.options;
    if (telemetry) this.telemetry = await loadTelemetry(telemetry);
  }

  create(options: RunOptions, listener?: Listener): ActiveRun {
    checkRunOptions(options, 'options');
    const { request, user = (request as { user?: RunUser } | undefined)?.user } = options;
    const limits = overlay(DEFAULT_LIMITS, this.options.limits, options.limits);
    return this.build(
      emptyState(randomUUID()),
      { user, request },
      { ...options, limits, plans: this.options.plans ?? true },
      listener,
    );
  }

  restore(state: RunState, caller: Caller, listener?: Listener): ActiveRun {
    const saved = state.started!.options;
    const limits = overlay(
      DEFAULT_LIMITS,
      mapLimits(saved.limits, (limit) => limit ?? Infinity),
    );
    return this.build(
      state,
      caller,
      { ...saved, limits, model: saved.model === 'unsaved' ? undefined : saved.model },
      listener,
    );
  }

  startedFact({ settings }: ActiveRun, options: RunOptions, subject: Pick<Started, 'input' | 'plan'>): Started {
    const { system, tools, groups, conversationId } = options;
    const limits = mapLimits(settings.limits, (limit) => (limit === Infinity ? null : limit));
    const saved = {
      system,
      tools,
      groups,
      limits,
      plans: settings.plans,
      model: savedForm(options.model),
      output: settings.output?.schema,
      conversationId,
    };
    return { type: 'started', version: FACTS_VERSION, ...subject, userId: idOf(settings.caller.user), options: saved };
  }

  private build(
    state: RunState,
    caller: Caller,
    options: RunOptions & Pick<RunSettings, 'limits' | 'plans'>,
    listener?: Listener,
  ): ActiveRun {
    if (!this.registry.hasDecoratedTools) {
      throw new ConfigurationError('The tools are not known until the application has started. Call app.init() first.');
    }
    const { system = this.options.system, limits, plans } = options;
    const output = options.output && explained('options.output', () => outputValidator(options.output!));
    return new ActiveRun(
      state,
      {
        caller,
        toolset: new Toolset(
          this.registry,
          this.search,
          permits(options),
          forcedToolOf((mergeModels(this.options.model, options.model) as ModelOptions | undefined)?.params),
        ),
        limits,
        system,
        plans,
        output,
        hooks: this.telemetry?.hasSdk ? [this.telemetry] : [],
      },
      (event) => {
        this.events$.next(event);
        listener?.(event);
      },
      () => listener !== undefined || this.events$.observed,
    );
  }
}
