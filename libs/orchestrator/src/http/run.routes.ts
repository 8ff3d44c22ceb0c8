import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError } from '../core/errors.js';
import { NewRuns } from '../durable/new-runs.js';
import { StoreAccess } from '../durable/store-access.js';
import { RunFactory } from '../run/run-factory.js';
import { toInfo } from '../tools/registry.js';
import { Documented, OBJECTS } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { readRunRequest } from './run-request.js';
import { RunResponder } from './run-responder.js';

@Controller()
export class RunRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly newRuns: NewRuns,
    private readonly factory: RunFactory,
    private readonly access: StoreAccess,
  ) {}

  @Post('runs')
  @Documented('Ask the assistant', {
    body: {
      input: { oneOf: [{ type: 'string' }, OBJECTS] },
      assistant: { type: 'string' },
      conversationId: { type: 'string' },
      background: { type: 'boolean' },
    },
  })
  run(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, async (context) => {
      const { input, assistant, conversationId, background } = readRunRequest(request.body);
      const options = { conversationId, ...context.forNewRun(assistant) };
      if (!background) return context.deliver(this.newRuns.stream({ input }, options));
      if (!this.access.isConfigured) throw new InputError('"background" needs a store, and none is configured.');
      context.json(await this.newRuns.runInBackground({ input }, options), HttpStatus.ACCEPTED);
    });
  }

  @Get('tools')
  @Documented("List the caller's tools")
  tools(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, async (context) => {
      const { toolset } = await this.factory.settingsFor(context.forNewRun());
      context.json({ tools: toolset.list().map(toInfo) });
    });
  }
}

@Controller()
export class PlanRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly newRuns: NewRuns,
  ) {}

  @Post('plans')
  @Documented('Run a plan', { body: { steps: OBJECTS } })
  runPlan(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      if (!context.expose) context.detail = 'exposed';
      return context.deliver(
        this.newRuns.stream({ plan: request.body }, { ...context.forNewRun(), conversationId: undefined }),
      );
    });
  }
}
