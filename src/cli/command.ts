import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrchestratorService, type RunOptions } from 'nestjs-tool-orchestrator';
import { AppModule } from '../app.module.js';
import { keepRunsInMemory } from '../settings.js';
import { StaffService } from '../shop/staff.service.js';
import { plain } from './terminal.js';

/** Ends with the error's message and a failing exit code, without a stack. */
export async function runCommand(command: () => Promise<void>): Promise<void> {
  try {
    await command();
  } catch (error) {
    console.error(plain((error as Error).message));
    process.exitCode = 1;
  }
}

export interface Shop {
  app: INestApplicationContext;
  orchestrator: OrchestratorService;
  /** The seeded agent's. Ctrl-C aborts the signal, so that a started write can finish. */
  options: RunOptions;
}

/** Boots the shop without listening. Its routes are called in the process. */
export function withShop(use: (shop: Shop) => Promise<void>): Promise<void> {
  return runCommand(async () => {
    keepRunsInMemory();
    const app = await NestFactory.create(AppModule, { abortOnError: false, logger: false });
    await app.init();
    const controller = new AbortController();
    process.once('SIGINT', () => controller.abort());
    try {
      const options = { user: app.get(StaffService).find('agent'), signal: controller.signal };
      await use({ app, orchestrator: app.get(OrchestratorService), options });
    } finally {
      await app.close();
    }
  });
}
