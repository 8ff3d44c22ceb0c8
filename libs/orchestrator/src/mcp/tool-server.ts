import { addAbortListener } from 'node:events';
import {
  type CallToolResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
  type Tool,
} from '@modelcontextprotocol/server';
import type { ClientRequest } from '../features/retries/client-request.js';
import type { NewRuns } from '../host/new-runs.js';
import { clientMessage } from '../http/client-view.js';
import { PLAN_TOOL } from '../prompt/plan-tool.js';
import { portableSchema } from '../providers/portable-schema.js';
import type { RunSettings } from '../run/active-run.js';
import { RunStop } from '../run/run-stop.js';
import type { RunOptions } from '../run/settings/options.js';
import type { RunEvent } from '../run/state/events.js';
import type { GivenPlan } from '../run/steps/run-steps.js';
import { isTooDeep } from '../schema/arguments/parse-arguments.js';
import type { JsonSchema } from '../schema/validator.js';
import { RUN_PLAN } from '../tools/options.js';
import { isBuiltIn } from '../tools/search/built-ins.js';
import { EFFECTS } from '../types/effects.js';
import {
  ConfigurationError,
  OrchestratorError,
  PlanError,
  RefusalError,
  RunError,
  type RunErrorCode,
} from '../types/errors.js';
import type { Run } from '../types/run.js';
import { canonicalJson } from '../util/canonical-json.js';
import { isObject, type Json } from '../util/json.js';
import { logFailure } from '../util/log.js';
import { callResult, planResult, refusal } from './results.js';

export interface ServerParts {
  info: { name: string; version: string };
  newRuns: NewRuns;
  /** The caller's, and the settings that they give. */
  options: RunOptions;
  settings: RunSettings;
  /** One of them aborts if the client's connection ends, or it cancels the call. */
  dropped: AbortSignal[];
  clientOf: (asked: unknown) => ClientRequest;
}

const DIALECT = 'https://json-schema.org/draft/2020-12/schema';

/** Clients pass a schema on as it is, and Claude's API refuses a whole request for one of these at its root. */
function withoutRootUnion(schema: JsonSchema): JsonSchema {
  if (schema.oneOf ?? schema.anyOf ?? schema.allOf) return portableSchema(schema);
  return { ...(schema.$defs && { $schema: DIALECT }), ...schema };
}

/** An MCP server for one request. Each call is an ordinary run, so guards, permissions and approval all apply. */
export function createToolServer(parts: ServerParts): Server {
  const {
    info,
    settings: { toolset, plans },
  } = parts;
  const server = new Server(info, { capabilities: { tools: {}, logging: {} } });

  server.setRequestHandler('tools/list', () => {
    // An MCP client has no way to answer a client tool.
    const listed = toolset.list().filter(({ client }) => !client);
    const effects = listed.map(({ spec }) => EFFECTS[spec.effect]);
    const tools = [...listed.map(({ forModel }) => forModel), ...(plans ? [PLAN_TOOL] : [])].map(
      ({ function: { name, description, parameters } }, index) => ({
        name,
        description,
        inputSchema: {
          ...withoutRootUnion(parameters),
          type: 'object',
        } as Tool['inputSchema'],
        // A second call over MCP has another key, so no write is idempotent to the client.
        annotations: { readOnlyHint: effects[index]?.isWrite === false },
      }),
    );
    return { tools };
  });

  server.setRequestHandler('tools/call', ({ params: { name, arguments: args = {} } }, context) => {
    if (plans && name === RUN_PLAN)
      return run(parts, { plan: args, author: 'model' }, context, (ended) => planResult(ended, args.steps));
    if (isBuiltIn(name) || !toolset.find(name))
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Unknown tool: ${name}`);
    return run(parts, { plan: { steps: [{ tool: name, args }] }, author: 'client' }, context, callResult);
  });
  return server;
}

async function run(
  { newRuns, options, clientOf, dropped }: ServerParts,
  task: GivenPlan & { plan: unknown },
  context: ServerContext,
  answer: (run: Run) => CallToolResult,
): Promise<CallToolResult> {
  const stop = new RunStop();
  // These end with the request, and `AbortSignal.any` is slow.
  for (const signal of options.idempotencyKey === undefined ? [context.mcpReq.signal, ...dropped] : [])
    addAbortListener(signal, () => stop.interrupt('cancelled'));
  // A client's model may write the same arguments in another order.
  const client = clientOf(isTooDeep(task.plan) ? null : canonicalJson(task.plan));
  let reports = 0;
  const onEvent = (event: RunEvent): void => {
    if (event.type === 'progress') report(event, ++reports, context).catch(() => undefined);
  };
  try {
    return answer(await newRuns.run({ ...task, client }, { ...options, conversationId: undefined }, onEvent, stop));
  } catch (error) {
    if (error instanceof PlanError) return refusal(error.faults.join('\n'));
    if (error instanceof OrchestratorError && error.code === 'already_ran')
      return refusal(`already_ran: ${error.message}`);
    if (error instanceof RefusalError) return refusal(error.message);
    const isKnown = error instanceof OrchestratorError && !(error instanceof ConfigurationError);
    if (!isKnown || error.code.startsWith('store_')) logFailure('An MCP call failed', error);
    const warning =
      error instanceof RunError ? ` It may have taken effect, or may still: see run ${error.run.id}.` : '';
    return refusal(
      clientMessage(isKnown ? (error as OrchestratorError<RunErrorCode>) : { code: 'internal', message: '' }) + warning,
    );
  }
}

/** As progress if the client asked for that, and as a log message otherwise. */
function report(
  { data }: Extract<RunEvent, { type: 'progress' }>,
  count: number,
  { mcpReq }: ServerContext,
): Promise<void> {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return mcpReq.log('info', data);
  return mcpReq.notify({ method: 'notifications/progress', params: { progressToken, ...progressFields(data, count) } });
}

/** Data that has MCP's own fields gives the client a bar. Of any other, it gets the text and a count. */
function progressFields(data: Json, count: number): { progress: number; total?: number; message?: string } {
  const text = typeof data === 'string' ? data : JSON.stringify(data);
  const { progress, total, message } = isObject(data) ? data : {};
  if (typeof progress !== 'number' || typeof total !== 'number') return { progress: count, message: text };
  return { progress, total, message: typeof message === 'string' ? message : text };
}
