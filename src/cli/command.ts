import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from '../app.module.js';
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

/** Boots the shop without HTTP. Ctrl-C aborts `signal`, so that a started write can finish. */
export function withShop(use: (app: INestApplicationContext, signal: AbortSignal) => Promise<void>): Promise<void> {
  return runCommand(async () => {
    const app = await NestFactory.createApplicationContext(AppModule, { abortOnError: false, logger: false });
    const controller = new AbortController();
    process.once('SIGINT', () => controller.abort());
    try {
      await use(app, controller.signal);
    } finally {
      await app.close();
    }
  });
}
