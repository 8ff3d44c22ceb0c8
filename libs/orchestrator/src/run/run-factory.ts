import { randomUUID } from 'node:crypto';
import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { Subject } from 'rxjs';
import { overlay } from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import { DEFAULT_LIMITS, type Limits, type RunUser } from '../core/run.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import { Models, savedForm } from '../model/model-options.js';
import { ToolExplorer } from '../nest/tool.explorer.js';
import { outputValidator } from '../schema/output-schema.js';
import { loadTelemetry, type Telemetry } from '../telemetry/telemetry.js';
import { ToolRouter } from '../tools/search/tool-search.js';
import { explained } from '../tools/tool-factory.js';
import type { Caller } from '../tools/tool.js';
import { ActiveRun, type RunSettings } from './active-run.js';
import { FACTS_VERSION, type RunEvent, type Started } from './facts.js';
import { checkRunOptions, type OrchestratorOptions, type RunOptions } from './options.js';
import { emptyState, type RunState } from './state.js';

export type Listener = (event: RunEvent) => void;

/** The id that a user's runs belong to. Anything else, such as an object, would make strangers share one. */
export function idOf(user: RunUser | undefined | null): RunUser['id'] | undefined {
  const id: unknown = user?.id;
  if (typeof id === 'bigint') return String(id);
  return (typeof id === 'string' && id.trim()) || Number.isFinite(id) ? (id as RunUser['id']) : undefined;
}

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
  readonly models: Models;
  private telemetry?: Telemetry;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: OrchestratorOptions,
    private readonly router: ToolRouter,
    private readonly explorer: ToolExplorer,
  ) {
    this.models = new Models(options.model);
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
    if (!this.explorer.hasExplored) {
      throw new ConfigurationError('The tools are not known until the application has started. Call app.init() first.');
    }
    const { system = this.options.system, limits, plans } = options;
    const output = options.output && explained('options.output', () => outputValidator(options.output!));
    return new ActiveRun(
      state,
      {
        caller,
        catalog: this.router.offerFor(options, this.models.forcedTool(options.model)),
        limits,
        system,
        plans,
        output,
        telemetry: this.telemetry?.hasSdk ? this.telemetry : undefined,
      },
      (event) => {
        this.events$.next(event);
        listener?.(event);
      },
      () => listener !== undefined || this.events$.observed,
    );
  }
}
