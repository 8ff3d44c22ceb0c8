import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { OrchestratorService, RunLogger } from 'nestjs-tool-orchestrator';
import { AppModule } from './app.module.js';
import { runCommand } from './cli/command.js';
import { NO_MODEL_HELP, Settings } from './settings.js';

await runCommand(async () => {
  const app = await NestFactory.create(AppModule, { abortOnError: false, logger: false });
  app.useLogger(new RunLogger({ logLevels: ['log', 'warn', 'error'] }));
  app.enableShutdownHooks();
  const api = new DocumentBuilder().setTitle('Shop').addBasicAuth().build();
  SwaggerModule.setup('api', app, () => SwaggerModule.createDocument(app, api));
  // Runs that 0.2.0 stored have no tenant, and are all from before there was a second branch.
  await app.get(OrchestratorService).assignTenants(() => 'central');
  await app.init();

  const { port, model } = app.get(Settings);
  await app.listen(port, '127.0.0.1').catch(async (error: unknown) => {
    // With Postgres, it would stay alive as a worker.
    await app.close();
    throw error;
  });

  const logger = new Logger('Shop');
  const url = `${await app.getUrl()}/orchestrator`;
  logger.log(`Serving ${url}. The inspector is at ${url}/inspector (sign in as agent, with the password agent-demo).`);
  if (!model) logger.warn(NO_MODEL_HELP);
});
