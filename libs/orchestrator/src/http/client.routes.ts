import { Get, Inject, Post } from '@nestjs/common';
import { throwError } from 'rxjs';
import { EFFECTS } from '../core/effects.js';
import { InputError } from '../core/errors.js';
import { pick } from '../core/json.js';
import { ToolRegistry } from '../tools/registry.js';
import { completionFormat, MODEL_NAME, readCompletionRequest } from './formats/chat-completion.js';
import { UiMessageFormat } from './formats/ui-messages.js';
import { readUiRequest } from './formats/ui-request.js';
import { OBJECTS, Route, Routes, TEXT } from './route.decorator.js';
import type { RouteContext } from './run-responder.js';

/** The protocols of other people's clients. */
export class ClientRoutes extends Routes {
  @Inject() private readonly registry!: ToolRegistry;

  @Route(Post, 'v1/chat/completions', 'Ask the assistant, as an OpenAI client', {
    messages: OBJECTS,
    model: TEXT,
    stream: { type: 'boolean' },
  })
  complete(context: RouteContext): Promise<void> {
    const { choices, request } = context;
    try {
      const { input, ...options } = readCompletionRequest(request.body);
      // A client must send some model's name, which is ignored unless there are assistants to choose among.
      const isChoice = choices.length > 0 && (options.model !== MODEL_NAME || choices.includes(MODEL_NAME));
      const runOptions = context.forNewRun(isChoice ? options.model : undefined);
      const client = context.asClient('completions', runOptions, input);
      return context.deliver(this.newRuns.stream({ input, client }, runOptions), completionFormat(options));
    } catch (error) {
      const failure$ = throwError(() => error);
      return context.deliver(failure$, completionFormat({}));
    }
  }

  @Route(Get, 'v1/models', 'List the assistants as models')
  models(context: RouteContext): void {
    const names = context.choices.length > 0 ? context.choices : [MODEL_NAME];
    context.json({
      object: 'list',
      data: names.map((id) => ({ id, object: 'model', created: 0, owned_by: MODEL_NAME })),
    });
  }

  @Route(Post, 'chat', "Ask the assistant, from the AI SDK's useChat", {
    messages: OBJECTS,
    assistant: TEXT,
    conversationId: TEXT,
  })
  chat(context: RouteContext): Promise<void> {
    const { request, expose } = context;
    const asked = readUiRequest(request.body, { expose, isWrite: (name) => this.isWrite(name) });
    if ('input' in asked) {
      const options = {
        conversationId: asked.conversationId,
        ...context.forNewRun((request.body as { assistant?: unknown }).assistant),
      };
      const client = { ...context.asClient('chat', options, asked.identity), ...pick(asked, ['mark', 'isPrivate']) };
      return context.deliver(this.newRuns.stream({ input: asked.input, client }, options), new UiMessageFormat(expose));
    }
    if (!this.access.isConfigured) throw new InputError('Approvals need a store, and none is configured.');
    return context.deliver(
      context.resume(this.stored, asked.runId, asked, true),
      new UiMessageFormat(expose, asked.parts),
    );
  }

  private isWrite(name: string): boolean {
    const tool = this.registry.find(name);
    return tool !== undefined && EFFECTS[tool.spec.effect].isWrite;
  }
}
