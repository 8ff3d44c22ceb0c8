import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleInit, type Type } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { SubAssistants } from '../features/sub-assistant/sub-assistants.js';
import { Assistants } from '../run/settings/assistants.js';
import { checkClassRulesAreSeen } from '../schema/results/class-rules.js';
import { ToolRegistry } from '../tools/registry.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { CallContexts } from './call-contexts.js';
import { toolMetadataOf } from './decorators.js';
import { type Graphql, rootFieldOf } from './graphql/resolver-field.js';
import { readMethod, type ToolMethod } from './method-tool.js';
import type { OrchestratorOptions } from './options.js';
import { declareMethod } from './provider/declare-method.js';
import { Enhancers } from './provider/enhancers.js';
import { Dispatcher } from './request/dispatcher.js';
import { RequestTools } from './request/request-tools.js';
import { isRoute } from './route/http-route.js';
import { refuseLostTools } from './scoped-factories.js';
import { classOf } from './tool-host.js';

/** Finds the `@Tool()` methods of every provider and controller at boot. */
@Injectable()
export class ToolExplorer implements OnModuleInit, OnApplicationBootstrap {
  private readonly routes: ToolMethod[] = [];
  private readonly resolvers: ToolMethod[] = [];
  private graphql?: Graphql;

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly registry: ToolRegistry,
    private readonly enhancers: Enhancers,
    private readonly requestTools: RequestTools,
    private readonly dispatcher: Dispatcher,
    private readonly assistants: Assistants,
    private readonly subAssistants: SubAssistants,
    private readonly contexts: CallContexts,
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: Pick<OrchestratorOptions, 'workflows' | 'store'>,
  ) {}

  async onModuleInit(): Promise<void> {
    checkClassRulesAreSeen();
    await this.contexts.find();
    const wrappers = [...this.discovery.getProviders(), ...this.discovery.getControllers()];
    const seen = new Set<unknown>();
    const found: Type[] = [];
    // One instance can be provided under several tokens. Its own class knows its guards, so that comes first.
    for (const wrapper of wrappers.toSorted((a, b) => Number(a.isNotMetatype) - Number(b.isNotMetatype))) {
      const type = classOf(wrapper);
      if (!type || wrapper.isAlias || seen.has(wrapper.instance ?? wrapper)) continue;
      seen.add(wrapper.instance ?? wrapper);
      found.push(type);
      for (const [name, metadata] of toolMetadataOf(type.prototype))
        this.add(readMethod(wrapper, type, name, metadata));
    }
    refuseLostTools(this.discovery.getProviders(), found);
    for (const [index, workflow] of (this.options.workflows ?? []).entries())
      this.registry.add(this.registry.declare(workflow, `workflows[${index}]`));
    if (this.resolvers.length > 0) this.graphql = await import('graphql');
    this.registry.hasDecoratedTools = true;
  }

  // By now, other modules have built their schemas, and registered the tools that decorated ones and assistants name.
  async onApplicationBootstrap(): Promise<void> {
    for (const method of this.resolvers) this.registry.add(this.requestTools.declareResolver(method, this.graphql!));
    const { store } = this.options;
    const anyRequest = this.routes[0] ?? this.resolvers[0];
    if (anyRequest) this.dispatcher.finishBoot(anyRequest.origin, !!store && store.coordinator?.role !== 'api');
    this.subAssistants.register();
    this.registry.finishBoot();
    await this.assistants.check();
  }

  private add(method: ToolMethod): void {
    const { wrapper, type, methodName } = method;
    if (isRoute(wrapper, type, methodName)) {
      this.routes.push(method);
      this.registry.add(this.requestTools.declareRoute(method));
    } else if (rootFieldOf(type, methodName)) this.resolvers.push(method);
    else this.registry.add(declareMethod(method, this.enhancers));
  }
}
