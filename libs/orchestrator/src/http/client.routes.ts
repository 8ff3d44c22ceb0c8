import { Controller, Get, Post, Req, Res } from '@nestjs/common';
import { defer, throwError } from 'rxjs';
import { InputError } from '../core/errors.js';
import { NewRuns } from '../durable/new-runs.js';
import { StoreAccess } from '../durable/store-access.js';
import { StoredRuns } from '../durable/stored-runs.js';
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
    private readonly newRuns: NewRuns,
    private readonly stored: StoredRuns,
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
        // A client must send some model's name, which is ignored unless there are assistants to choose among.
        const isChoice =
          context.choices.length > 0 && (options.model !== MODEL_NAME || context.choices.includes(MODEL_NAME));
        return context.deliver(
          this.newRuns.stream({ input }, context.forNewRun(isChoice ? options.model : undefined)),
          completionFormat(options),
        );
      } catch (error) {
        return context.deliver(
          throwError(() => error),
          completionFormat({}),
        );
      }
    });
  }

  @Get('v1/models')
  @Documented('List the assistants as models')
  models(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      const names = context.choices.length > 0 ? context.choices : [MODEL_NAME];
      context.json({
        object: 'list',
        data: names.map((id) => ({ id, object: 'model', created: 0, owned_by: MODEL_NAME })),
      });
    });
  }

  @Post('chat')
  @Documented("Ask the assistant, from the AI SDK's useChat", {
    body: { messages: OBJECTS, assistant: { type: 'string' }, conversationId: { type: 'string' } },
  })
  chat(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      const events$ = defer(() => {
        const asked = readUiRequest(request.body, context.expose);
        if ('input' in asked) {
          const { assistant } = request.body as { assistant?: unknown };
          return this.newRuns.stream(asked, { conversationId: asked.conversationId, ...context.forNewRun(assistant) });
        }
        if (!this.access.isConfigured) throw new InputError('Approvals need a store, and none is configured.');
        return context.resume(this.stored, asked.runId, asked.decisions);
      });
      return context.deliver(events$, new UiMessageFormat(context.expose));
    });
  }
}
