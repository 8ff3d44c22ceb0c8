import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError } from '../core/errors.js';
import { withoutUndefined } from '../core/json.js';
import { StoreAccess } from '../durable/store-access.js';
import type { Plan } from '../graph/plan-syntax.js';
import { OrchestratorService } from '../service/orchestrator.service.js';
import { ToolRegistry } from '../tools/tool.registry.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { readRunRequest } from './run-request.js';
import { RunResponder } from './run-responder.js';

const keyOf = ({ headers }: HttpRequest): string | undefined => headers['idempotency-key'] as string | undefined;

@Controller()
export class RunRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly orchestrator: OrchestratorService,
    private readonly registry: ToolRegistry,
    private readonly access: StoreAccess,
  ) {}

  @Post('runs')
  run(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, async (visit) => {
      const { input, conversationId, background } = readRunRequest(request.body);
      const names = withoutUndefined({ conversationId, idempotencyKey: keyOf(request) });
      if (!background) return visit.run(this.orchestrator.stream(input, { ...names, ...visit.foreground }));
      if (!this.access.isConfigured) throw new InputError('"background" needs a store, and none is configured.');
      visit.json(await this.orchestrator.runInBackground(input, { ...names, ...visit.options }), HttpStatus.ACCEPTED);
    });
  }

  @Get('tools')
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
  runPlan(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (visit) => {
      visit.expose = true;
      const options = { idempotencyKey: keyOf(request), ...visit.foreground, conversationId: undefined };
      return visit.run(this.orchestrator.streamPlan(request.body as Plan, options));
    });
  }
}
