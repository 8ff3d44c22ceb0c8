// Asks a real model the shop's questions through each contender, and scores the calls that were made.
// The model is the example's: MODEL_NAME, MODEL_BASE_URL and MODEL_API_KEY. Arguments choose contenders by name.
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { NestFactory } from '@nestjs/core';
import { generateText, jsonSchema, stepCountIs, tool } from 'ai';
import { AppModule, SYSTEM } from '../../dist/app/app.module.js';
import { keepRunsInMemory, NO_MODEL_HELP, Settings } from '../../dist/app/settings.js';
import { QUESTIONS, WORKFLOW_QUESTIONS } from '../support/questions.js';
import { withToolsInEveryTurn } from '../support/every-turn.js';
import { boot, OrchestratorService, ToolError, ToolRegistry } from '../../bench/support/library.js';
import { JOBS } from '../support/workflows.js';

const MOST_REQUESTS = 4;
const MAX_TOKENS = Number(process.env.EVAL_MAX_TOKENS ?? 2_000);
const PHONES = { 1: '13800138000', 2: '13900139000', 3: '13700137000' };

keepRunsInMemory();
const shop = await (await NestFactory.create(AppModule, { logger: false })).init();
if (!shop.get(Settings).model) {
  console.error(NO_MODEL_HELP);
  process.exit(1);
}
const settings = await withToolsInEveryTurn(shop.get(Settings).model);

let succeeded;
let attempted;

/** The shop's tools as any library would declare them: those that need a customer take its id. */
const plainTools = shop
  .get(ToolRegistry)
  .list({ groups: ['customers', 'orders', 'payments'], tools: ['get_weather', 'search_help'] })
  .filter(({ name }) => !JOBS.some((job) => job.name === name))
  .map(({ name, description, parameters, returns, effect, dependsOn }) => {
    const { phone: _phone, ...others } = parameters.properties;
    const byId = {
      ...parameters,
      properties: { userId: { type: 'integer' }, ...others },
      required: parameters.required.map((field) => (field === 'phone' ? 'userId' : field)),
    };
    async function handler(args) {
      attempted++;
      const { userId, ...rest } = args;
      if (dependsOn.length && !PHONES[userId]) throw new ToolError(`No customer has the id ${userId}.`);
      const steps = [{ tool: name, args: dependsOn.length ? { ...rest, phone: PHONES[userId] } : args }];
      const { calls } = await shop
        .get(OrchestratorService)
        .runPlan({ steps }, { user: { id: 'agent', role: 'agent' } })
        .catch((error) => ({ calls: [{ error }] }));
      const { result, error, status } = calls.at(-1);
      if (result === undefined) throw new ToolError(error?.message ?? status);
      succeeded.push({ name, args, isWrite: effect !== 'read' });
      return result;
    }
    return {
      name,
      description,
      parameters: dependsOn.length ? byId : parameters,
      returns,
      effect,
      handler,
      declared: dependsOn,
    };
  });

async function ours({ plans, usesDependsOn, jobs = [], permitted }) {
  const workflows = jobs.map(({ byHand: _byHand, ...workflow }) => workflow);
  const model = { ...settings, timeoutMs: 600_000, params: { temperature: 0, max_tokens: MAX_TOKENS } };
  const definitions = plainTools.map(({ declared, ...definition }) => ({
    ...definition,
    dependsOn: usesDependsOn ? declared : [],
  }));
  const { orchestrator } = await boot(
    { model, plans, workflows, system: SYSTEM, limits: { deadlineMs: 1_800_000, maxTurns: MOST_REQUESTS } },
    definitions,
  );
  return async (question) => {
    // The summary after maxTurns would be a request that the peer does not make.
    const controller = new AbortController();
    const stopper = orchestrator.events$.subscribe(
      ({ type, turn }) => type === 'answered' && turn === MOST_REQUESTS && controller.abort(),
    );
    const run = await orchestrator
      .run(question, { ...permitted, signal: controller.signal })
      .catch((error) => error.run);
    stopper.unsubscribe();
    if (run.status === 'failed') console.error(`  ${run.error.message}`);
    attempted += run.calls.length;
    return { requests: run.turns, tokens: run.usage.totalTokens };
  };
}

const callPlain = (name, args) => plainTools.find((one) => one.name === name).handler(args);
const handWritten = JOBS.map((job) => ({ ...job, handler: (args) => job.byHand(args, callPlain) }));

function aiSdk(offered) {
  const model = createOpenAICompatible({ name: 'eval', baseURL: settings.baseURL, apiKey: settings.apiKey })(
    settings.name,
  );
  const tools = Object.fromEntries(
    offered.map(({ name, description, parameters, handler }) => [
      name,
      tool({ description, inputSchema: jsonSchema(parameters), execute: handler }),
    ]),
  );
  return async (prompt) => {
    const spent = { requests: 0, tokens: 0 };
    const onStepFinish = ({ usage, toolCalls }) => {
      attempted += toolCalls.length;
      Object.assign(spent, { requests: spent.requests + 1, tokens: spent.tokens + usage.totalTokens });
    };
    const options = {
      model,
      system: SYSTEM,
      prompt,
      tools,
      temperature: 0,
      maxOutputTokens: MAX_TOKENS,
      stopWhen: stepCountIs(MOST_REQUESTS),
      onStepFinish,
    };
    await generateText(options).catch((error) => console.error(`  ${error.message}`));
    return spent;
  };
}

const onlyJobs = { tools: JOBS.map(({ name }) => name) };

/** Each has its questions. */
const CONTENDERS = {
  'depends-on': [QUESTIONS, () => ours({ plans: false, usesDependsOn: true })],
  'ai-sdk': [QUESTIONS, () => aiSdk(plainTools)],
  plans: [QUESTIONS, () => ours({ plans: true, usesDependsOn: false })],
  workflows: [WORKFLOW_QUESTIONS, () => ours({ plans: false, usesDependsOn: true, jobs: JOBS, permitted: onlyJobs })],
  'ai-sdk-by-hand': [WORKFLOW_QUESTIONS, () => aiSdk(handWritten)],
  'workflows-among-tools': [WORKFLOW_QUESTIONS, () => ours({ plans: false, usesDependsOn: true, jobs: JOBS })],
  'no-workflows': [WORKFLOW_QUESTIONS, () => ours({ plans: false, usesDependsOn: true })],
};

function isRight(wanted) {
  const fits = ({ name, args }, [wantedName, fields]) =>
    name === wantedName &&
    Object.entries(fields).every(([key, value]) =>
      value instanceof RegExp ? value.test(args[key]) : `${args[key]}` === `${value}`,
    );
  const writes = succeeded.filter(({ isWrite }) => isWrite);
  const hasStrayWrite = writes.some(
    (call, index) =>
      !wanted.some((one) => fits(call, one)) || writes.findIndex(({ name }) => name === call.name) !== index,
  );
  return wanted.length
    ? !hasStrayWrite && wanted.every((one) => succeeded.some((call) => fits(call, one)))
    : attempted === 0;
}

const table = {};
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CONTENDERS)) {
  const [asked, start] = CONTENDERS[name];
  const ask = await start();
  const results = [];
  for (const [kind, questions] of Object.entries(asked)) {
    for (const [question, ...wanted] of questions) {
      [succeeded, attempted] = [[], 0];
      const result = { kind, ...(await ask(question)), isRight: isRight(wanted) };
      results.push(result);
      console.log(
        `${name} ${result.isRight ? 'yes' : 'no '} ${result.requests} ${result.tokens} ${String(question)} [${succeeded.map((call) => call.name).join()}]`,
      );
    }
  }
  const share = (all, counts = (one) => one.isRight) => `${all.filter(counts).length}/${all.length}`;
  const mean = (field) => Number((results.reduce((sum, one) => sum + one[field], 0) / results.length).toFixed(1));
  const byKind = Object.groupBy(results, ({ kind }) => kind);
  table[name] = {
    ...Object.fromEntries(Object.entries(byKind).map(([kind, all]) => [kind, share(all)])),
    ...(byKind.chained
      ? { 'chained in 2': share(byKind.chained, (one) => one.isRight && one.requests <= 2) }
      : { 'in 1': share(results, (one) => one.isRight && one.requests === 1) }),
    requests: mean('requests'),
    tokens: mean('tokens'),
  };
}
console.table(table);
await shop.close();
