import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleInit, type Type } from '@nestjs/common';
import { DiscoveryService, ModulesContainer } from '@nestjs/core';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import { Assistants } from '../run/assistants.js';
import { checkClassRulesAreSeen } from '../schema/class-rules.js';
import { ToolRegistry } from '../tools/registry.js';
import { CallContexts } from './call-contexts.js';
import { toolMetadataOf } from './decorators.js';
import { Enhancers } from './enhancers.js';
import { declareMethod } from './method-tool.js';
import type { OrchestratorOptions } from './options.js';
import { HttpRoutes } from './route/http-route.js';
import { refuseSkippedMiddleware, type RouteHost } from './route/middleware-check.js';
import { refuseLostTools } from './scoped-factories.js';
import type { ProviderWrapper } from './tool-host.js';

/** Finds the `@Tool()` methods of every provider and controller at boot. */
@Injectable()
export class ToolExplorer implements OnModuleInit, OnApplicationBootstrap {
  constructor(
    private readonly discovery: DiscoveryService,
    private readonly registry: ToolRegistry,
    private readonly enhancers: Enhancers,
    private readonly assistants: Assistants,
    private readonly routes: HttpRoutes,
    private readonly contexts: CallContexts,
    private readonly modules: ModulesContainer,
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: Pick<OrchestratorOptions, 'workflows'>,
  ) {}

  async onModuleInit(): Promise<void> {
    checkClassRulesAreSeen();
    await this.contexts.find();
    const needingMiddleware: RouteHost[] = [];
    const wrappers = [...this.discovery.getProviders(), ...this.discovery.getControllers()];
    const seen = new Set<unknown>();
    const found: Type[] = [];
    // One instance can be provided under several tokens. Its own class knows its guards, so that comes first.
    for (const wrapper of wrappers.toSorted((a, b) => Number(a.isNotMetatype) - Number(b.isNotMetatype))) {
      const type = classOf(wrapper);
      if (!type || wrapper.isAlias || seen.has(wrapper.instance ?? wrapper)) continue;
      seen.add(wrapper.instance ?? wrapper);
      found.push(type);
      for (const [methodName, metadata] of toolMetadataOf(type.prototype)) {
        const route = this.routes.of(wrapper, type, methodName);
        const pipes = this.routes.pipesOf(type, methodName);
        const declaration = declareMethod({ wrapper, type, methodName, metadata, route, pipes }, this.enhancers);
        this.registry.add(declaration);
        if (route && !declaration.options.middleware)
          needingMiddleware.push({ type, route, origin: declaration.origin });
      }
    }
    refuseLostTools(this.discovery.getProviders(), found);
    for (const [index, workflow] of (this.options.workflows ?? []).entries())
      this.registry.add(this.registry.declare(workflow, `workflows[${index}]`));
    await refuseSkippedMiddleware(this.modules, needingMiddleware);
    this.registry.hasDecoratedTools = true;
  }

  // By now, other modules have had the chance to register the tools that decorated ones and assistants name.
  async onApplicationBootstrap(): Promise<void> {
    this.registry.finishBoot();
    await this.assistants.check();
  }
}

function classOf({ instance, metatype, token, isNotMetatype }: ProviderWrapper): Type | undefined {
  // A request-scoped factory has made no instance yet, so only its token can tell.
  const fromInstance: unknown = instance ? Object.getPrototypeOf(instance)?.constructor : token;
  const type = isNotMetatype ? fromInstance : metatype;
  return typeof type === 'function' && type.prototype ? (type as Type) : undefined;
}
