import { Injectable, type OnApplicationBootstrap, type OnModuleInit, type Type } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { Assistants } from '../run/assistants.js';
import { ToolRegistry } from '../tools/registry.js';
import { toolMetadataOf } from './decorators.js';
import { Enhancers, type ProviderWrapper } from './enhancers.js';
import { declareMethod } from './method-tool.js';

/** Finds the `@Tool()` methods of every provider and controller at boot. */
@Injectable()
export class ToolExplorer implements OnModuleInit, OnApplicationBootstrap {
  constructor(
    private readonly discovery: DiscoveryService,
    private readonly registry: ToolRegistry,
    private readonly enhancers: Enhancers,
    private readonly assistants: Assistants,
  ) {}

  onModuleInit(): void {
    const wrappers = [...this.discovery.getProviders(), ...this.discovery.getControllers()];
    const seen = new Set<unknown>();
    // One instance can be provided under several tokens. Its own class knows its guards, so that comes first.
    for (const wrapper of wrappers.toSorted((a, b) => Number(a.isNotMetatype) - Number(b.isNotMetatype))) {
      const type = classOf(wrapper);
      if (!type || wrapper.isAlias || seen.has(wrapper.instance ?? wrapper)) continue;
      seen.add(wrapper.instance ?? wrapper);
      for (const [methodName, metadata] of toolMetadataOf(type.prototype)) {
        this.registry.add(declareMethod(wrapper, type, methodName, metadata, this.enhancers));
      }
    }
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
