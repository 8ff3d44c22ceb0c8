import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError } from '../core/errors.js';
import { StoreAccess } from '../durable/store-access.js';
import { OrchestratorService } from '../nest/orchestrator.service.js';
import type { Plan } from '../plan/syntax.js';
import { ToolRegistry } from '../tools/registry.js';
import { Documented, OBJECTS } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { readRunRequest } from './run-request.js';
import { RunResponder } from './run-responder.js';

@Controller()
export class RunRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly orchestrator: OrchestratorService,
    private readonly registry: ToolRegistry,
    private readonly access: StoreAccess,
  ) {}

  @Post('runs')
  @Documented('Ask the assistant', {
    body: {
      input: { oneOf: [{ type: 'string' }, OBJECTS] },
      conversationId: { type: 'string' },
      background: { type: 'boolean' },
    },
  })
  run(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, async (context) => {
      const { input, conversationId, background } = readRunRequest(request.body);
      const options = { conversationId, ...context.forNewRun };
      if (!background) return context.deliver(this.orchestrator.stream(input, options));
      if (!this.access.isConfigured) throw new InputError('"background" needs a store, and none is configured.');
      context.json(await this.orchestrator.runInBackground(input, options), HttpStatus.ACCEPTED);
    });
  }

  @Get('tools')
  @Documented("List the caller's tools")
  tools(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) =>
      context.json({ tools: this.registry.list(context.options) }),
    );
  }
}

@Controller()
export class PlanRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly orchestrator: OrchestratorService,
  ) {}

  @Post('plans')
  @Documented('Run a plan', { body: { steps: OBJECTS } })
  runPlan(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      if (!context.expose) context.detail = 'exposed';
      return context.deliver(
        this.orchestrator.streamPlan(request.body as Plan, { ...context.forNewRun, conversationId: undefined }),
      );
    });
  }
}
