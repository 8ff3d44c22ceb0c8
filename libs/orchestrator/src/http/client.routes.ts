import { Controller, Get, Post, Req, Res } from '@nestjs/common';
import { defer, throwError } from 'rxjs';
import { InputError } from '../core/errors.js';
import { StoreAccess } from '../durable/store-access.js';
import { OrchestratorService } from '../nest/orchestrator.service.js';
import { Documented, OBJECTS } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { completionFormat, MODEL_NAME, readCompletionRequest } from './formats/chat-completion.js';
import { UiMessageFormat } from './formats/ui-messages.js';
import { readUiRequest } from './formats/ui-request.js';
import { RunResponder } from './run-responder.js';

/** The protocols of other people's clients. */
@Controller()
export class ClientRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly orchestrator: OrchestratorService,
    private readonly access: StoreAccess,
  ) {}

  @Post('v1/chat/completions')
  @Documented('Ask the assistant, as an OpenAI client', {
    body: { messages: OBJECTS, model: { type: 'string' }, stream: { type: 'boolean' } },
  })
  complete(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      try {
        const { input, ...options } = readCompletionRequest(request.body);
        return context.deliver(this.orchestrator.stream(input, context.forNewRun), completionFormat(options));
      } catch (error) {
        return context.deliver(
          throwError(() => error),
          completionFormat({}),
        );
      }
    });
  }

  @Get('v1/models')
  @Documented('List the assistant as a model')
  models(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    const data = [{ id: MODEL_NAME, object: 'model', created: 0, owned_by: MODEL_NAME }];
    return this.responder.handle(request, response, (context) => context.json({ object: 'list', data }));
  }

  @Post('chat')
  @Documented("Ask the assistant, from the AI SDK's useChat", {
    body: { messages: OBJECTS, conversationId: { type: 'string' } },
  })
  chat(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      const events$ = defer(() => {
        const asked = readUiRequest(request.body, context.expose);
        if ('input' in asked)
          return this.orchestrator.stream(asked.input, { conversationId: asked.conversationId, ...context.forNewRun });
        if (!this.access.isConfigured) throw new InputError('Approvals need a store, and none is configured.');
        return this.orchestrator.streamResume(asked.runId, {
          user: context.user,
          decisions: asked.decisions,
          model: context.options.model,
        });
      });
      return context.deliver(events$, new UiMessageFormat(context.expose));
    });
  }
}
