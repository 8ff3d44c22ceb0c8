import { Get, HttpStatus, Inject, Post } from '@nestjs/common';
import { throwError } from 'rxjs';
import { runOfMessage, runningInChat } from '../features/conversation/chats.js';
import type { ClientRequest } from '../features/retries/client-request.js';
import type { RunOptions } from '../run/settings/options.js';
import type { Twin } from '../run/state/facts.js';
import { ToolRegistry } from '../tools/registry.js';
import { EFFECTS } from '../types/effects.js';
import { InputError, RefusalError } from '../types/errors.js';
import { quote } from '../util/text.js';
import { completionFormat, MODEL_NAME, newIn, readCompletionRequest } from './formats/chat-completion.js';
import { UiMessageFormat } from './formats/ui-messages.js';
import { readUiRequest, type UiQuestion } from './formats/ui-request.js';
import { OBJECTS, Route, Routes, TEXT } from './route.decorator.js';
import type { RouteContext } from './run-responder.js';

/** The length of the random ids that the AI SDK gives its messages. */
const RANDOM_ID_CHARS = 16;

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
      const { input: chat, isChore, wantsNoTools, ...options } = readCompletionRequest(request.body);
      // A client must send some model's name, which is ignored unless there are assistants to choose among.
      const isChoice = choices.length > 0 && (options.model !== MODEL_NAME || choices.includes(MODEL_NAME));
      const runOptions = {
        ...context.forNewRun(isChoice ? options.model : undefined),
        ...(wantsNoTools && { tools: [], groups: [] }),
        ...(isChore && { conversationId: undefined }),
      };
      const input = runOptions.conversationId === undefined ? chat : newIn(chat);
      const client = context.asClient('completions');
      return context.deliver(this.newRuns.stream({ input, client }, runOptions), completionFormat(options));
    } catch (error) {
      const failure$ = throwError(() => error);
      return context.deliver(failure$, completionFormat({}));
    }
  }

  @Route(Get, 'v1/models', 'List the assistants as models')
  models(context: RouteContext): void {
    context.json({ object: 'list', data: modelsFor(context) });
  }

  @Route(Get, 'v1/models/:id', 'Read one assistant as a model')
  model(context: RouteContext): void {
    const model = modelsFor(context).find(({ id }) => id === context.id);
    if (!model) throw new RefusalError('not_found', `There is no model ${quote(context.id)}.`);
    context.json(model);
  }

  @Route(Post, 'chat', "Ask the assistant, from the AI SDK's useChat", {
    messages: OBJECTS,
    assistant: TEXT,
    conversationId: TEXT,
  })
  async chat(context: RouteContext): Promise<void> {
    const { request, expose } = context;
    const asked = readUiRequest(
      request.body,
      { expose, isWrite: (name) => this.isWrite(name), isClients: (name) => !!this.registry.find(name)?.client },
      context.options.conversationId,
    );
    const [resetStep, mayResume] = ['resetStep', 'resume'].map(
      (flag) => (request.body as Record<string, unknown>)[flag] === true,
    );
    if ('input' in asked) {
      const options = {
        conversationId: asked.conversationId,
        ...context.forNewRun((request.body as { assistant?: unknown }).assistant),
      };
      const earlier = asked.mayRewind
        ? await runOfMessage(this.access, context.asker, options.conversationId, asked.chat.messageId, asked.input)
        : undefined;
      const client = {
        ...asChatClient(context, asked, options),
        // An edit that changes nothing looks just like a resend, which must not write again.
        ...(earlier?.isAskedAgain && { regenerates: true, knownRun: earlier.header }),
        chat: { ...asked.chat, rewindsTo: earlier?.header.position },
      };
      const outlivesCaller = mayResume && this.access.isConfigured;
      return context.deliver(
        this.newRuns.stream({ input: asked.input, client, outlivesCaller }, options),
        new UiMessageFormat({ expose, resetStep, namesMessage: !asked.hasAnswer }),
      );
    }
    if (!this.access.isConfigured) throw new InputError('Approvals need a store, and none is configured.');
    return context.deliver(
      context.resume(this.resumes, asked.runId, asked, true),
      new UiMessageFormat({ expose, resetStep }, asked.parts),
    );
  }

  @Route(Get, 'chat/:id/stream', "Follow a chat's running answer, for useChat's resume")
  async resumeChat(context: RouteContext): Promise<void> {
    const { user, expose, exchange } = context;
    // The run that `GET /chat/:id` found going may have ended since, and the client still lacks its answer.
    const id = context.query('runId') ?? (await runningInChat(this.access, context.asker, context.id));
    if (id) await context.deliver(this.stored.watch(id, user, 0), new UiMessageFormat({ expose, namesMessage: true }));
    else exchange.send(HttpStatus.NO_CONTENT, undefined);
  }

  private isWrite(name: string): boolean {
    const tool = this.registry.find(name);
    return tool !== undefined && EFFECTS[tool.spec.effect].isWrite;
  }
}

/** A message's id names its request. Words that are typed again have a new id, and so are only a twin of the first try. */
function asChatClient(
  context: RouteContext,
  asked: UiQuestion,
  { assistant, conversationId }: RunOptions,
): ClientRequest {
  const { chat, regenerates, identity, firstTry } = asked;
  const client = context.asClient('chat', firstTry ?? identity);
  // Only an id that nobody can guess tells one caller without a user id from another.
  const isNamed = (chat.messageId?.length ?? 0) >= (context.asker.userId === undefined ? RANDOM_ID_CHARS : 1);
  if (!isNamed) return firstTry || regenerates ? { ...client, twin: { ...client.twin, is: 'retry' } } : client;
  // A conversation knows the writes of a failed run, and asks before it repeats one.
  const twin: Twin | undefined =
    conversationId === undefined ? { ...client.twin, is: firstTry ? 'retry' : 'new' } : undefined;
  const name = context.digestOf([
    assistant,
    conversationId,
    firstTry ? context.digestOf(identity) : client.twin.digest,
  ]);
  return { ...client, twin, name, regenerates };
}

function modelsFor({ choices }: RouteContext): { id: string }[] {
  return (choices.length > 0 ? choices : [MODEL_NAME]).map((id) => ({
    id,
    object: 'model',
    created: 0,
    owned_by: MODEL_NAME,
  }));
}
