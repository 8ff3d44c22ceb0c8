import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError } from '../core/errors.js';
import { StoreAccess } from '../durable/store-access.js';
import type { Plan } from '../graph/plan-syntax.js';
import { OrchestratorService } from '../service/orchestrator.service.js';
import { ToolRegistry } from '../tools/tool.registry.js';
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
    return this.responder.handle(request, response, async (visit) => {
      const { input, conversationId, background } = readRunRequest(request.body);
      const options = { conversationId, ...visit.forNewRun };
      if (!background) return visit.deliver(this.orchestrator.stream(input, options));
      if (!this.access.isConfigured) throw new InputError('"background" needs a store, and none is configured.');
      visit.json(await this.orchestrator.runInBackground(input, options), HttpStatus.ACCEPTED);
    });
  }

  @Get('tools')
  @Documented("List the caller's tools")
  tools(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (visit) =>
      visit.json({ tools: this.registry.list(visit.options) }),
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
    return this.responder.handle(request, response, (visit) => {
      if (!visit.expose) visit.detail = 'exposed';
      return visit.deliver(
        this.orchestrator.streamPlan(request.body as Plan, { ...visit.forNewRun, conversationId: undefined }),
      );
    });
  }
}
