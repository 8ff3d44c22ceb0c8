import { Module, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LocalClaims } from '../host/local-claims.js';

/** Stops the runs, and waits for their started writes, before any other module closes what those writes use. */
@Module({ providers: [LocalClaims], exports: [LocalClaims] })
export class ShutdownModule implements OnModuleDestroy {
  constructor(
    private readonly runs: LocalClaims,
    modules: ModulesContainer,
  ) {
    // Nest destroys modules nearest the root first, so an imported library would come after the app's database.
    for (const module of modules.values()) if (module.metatype === ShutdownModule) module.distance = -1;
  }

  onModuleDestroy(): Promise<void> {
    return this.runs.close();
  }
}
