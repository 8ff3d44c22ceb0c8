import { Get, HttpStatus, Inject, Post } from '@nestjs/common';
import { Steering } from '../features/steering/steering.js';
import { isTooDeep } from '../schema/arguments/parse-arguments.js';
import { toInfo } from '../tools/registry.js';
import { InputError } from '../types/errors.js';
import { OBJECTS, Route, Routes, TEXT } from './route.decorator.js';
import { readRunRequest } from './run-request.js';
import type { RouteContext } from './run-responder.js';

export class RunRoutes extends Routes {
  @Inject() private readonly steering!: Steering;

  @Route(Post, 'runs', 'Ask the assistant', {
    input: { oneOf: [TEXT, OBJECTS] },
    assistant: TEXT,
    conversationId: TEXT,
    background: { type: 'boolean' },
  })
  async run(context: RouteContext): Promise<void> {
    const { input, assistant, conversationId, background } = readRunRequest(
      context.request.body,
      context.options.conversationId,
    );
    const options = { conversationId, ...context.forNewRun(assistant) };
    const client = context.asClient('runs');
    if (!background) return context.deliver(this.newRuns.stream({ input, client }, options));
    if (!this.access.isConfigured) throw new InputError('"background" needs a store, and none is configured.');
    // A background run's answer is its id, which is given at once, so the same body again is a new request.
    const task = { input, client: { ...client, twin: undefined } };
    context.json(await this.newRuns.runInBackground(task, options), HttpStatus.ACCEPTED);
  }

  @Route(Post, 'runs/:id/messages', 'Steer a run that is going', { text: TEXT })
  async steer(context: RouteContext): Promise<void> {
    await this.steering.steer(context.id, context.field('text'), context.user);
    context.exchange.send(HttpStatus.NO_CONTENT, undefined);
  }

  @Route(Get, 'tools', "List the caller's tools")
  async tools(context: RouteContext): Promise<void> {
    const { toolset } = await this.factory.settingsFor(context.forNewRun(context.request.query?.assistant));
    context.json({ tools: toolset.list().map(toInfo) });
  }
}

export class PlanRoutes extends Routes {
  @Route(Post, 'plans', 'Run a plan', { steps: OBJECTS })
  runPlan(context: RouteContext): Promise<void> {
    if (!context.expose) context.detail = 'own calls';
    const [plan, options] = [context.request.body, { ...context.forNewRun(), conversationId: undefined }];
    // A plan that is nested too deeply to write out is refused before it runs.
    const client = context.asClient('plans', isTooDeep(plan) ? null : plan);
    return context.deliver(this.newRuns.stream({ plan, client }, options));
  }
}
