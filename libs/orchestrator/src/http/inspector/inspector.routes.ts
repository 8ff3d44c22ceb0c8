import { Get, HttpStatus, Inject, Post } from '@nestjs/common';
import { OutsideAnswers } from '../../features/waiting/outside-answers.js';
import { callsInDoubtOfAll } from '../../features/writes/unknown-calls.js';
import { LocalClaims } from '../../host/local-claims.js';
import type { Tool } from '../../tools/tool.js';
import { findCall } from '../../types/call-record.js';
import { InputError, RefusalError } from '../../types/errors.js';
import { isInReach, ownerKey, ownerOf, type Staff } from '../../types/owner.js';
import type { CallAnswer } from '../../types/run.js';
import { isObject, isSameJson } from '../../util/json.js';
import { Route, Routes, TEXT } from '../route.decorator.js';
import type { RouteContext } from '../run-responder.js';
import type { Setup, ToolEntry, UnknownEntry } from './inspector-types.js';
import { CONTENT_SECURITY_POLICY, PAGE } from './page.generated.js';

const MOST_UNKNOWN = 100;

/** The page, and what it needs beside the routes that every client has. */
export class InspectorRoutes extends Routes {
  @Inject() private readonly claims!: LocalClaims;
  @Inject() private readonly answers!: OutsideAnswers;

  @Route(Get, 'inspector', 'The inspector page')
  async page(context: RouteContext): Promise<void> {
    await this.admit(context);
    context.exchange.send(HttpStatus.OK, PAGE, {
      'content-type': 'text/html; charset=utf-8',
      'content-security-policy': CONTENT_SECURITY_POLICY,
      'cache-control': 'no-store',
    });
  }

  @Route(Get, 'inspector/setup', 'For the inspector: its user, and what the server offers')
  async setup(context: RouteContext): Promise<void> {
    await this.admit(context);
    const { assistant, hasModel } = await this.factory.settingsFor(context.forNewRun(context.query('assistant')));
    const { userId, tenant } = context.asker;
    context.json({
      now: Date.now(),
      userId,
      tenant,
      keepsRuns: this.access.isConfigured && userId !== undefined,
      hasModel,
      hasPlans: !!this.responder.http.plans,
      isOperator: await this.isOperator(context),
      crossesTenants: (await this.responder.owners.asStaff(context.asker)).crossesTenants,
      isAuditor: this.access.isConfigured && (await this.responder.isAmong('auditor', context.request)),
      assistant,
      assistants: context.choices,
      samples: this.responder.inspector.samples,
    } satisfies Setup);
  }

  @Route(Get, 'inspector/tools', 'For the inspector: the tools as a model is offered them')
  async tools(context: RouteContext): Promise<void> {
    await this.admit(context);
    const { toolset } = await this.factory.settingsFor(context.forNewRun(context.query('assistant')));
    // A circuit's key may be another tenant's data.
    const { tenant, crossesTenants } = await this.responder.owners.asStaff(context.asker);
    const showsKeys =
      (tenant === undefined || crossesTenants) && (await this.responder.isAmong('operator', context.request));
    context.json({ tools: toolset.list().map((tool) => entryFor(tool, ownerKey(context.asker), showsKeys)) });
  }

  /** A client would close its connection, and so not hear how the writes ended that had started. */
  @Route(Post, 'inspector/runs/:id/stop', 'For the inspector: stop a run that is not stored')
  async stop(context: RouteContext): Promise<void> {
    await this.admit(context);
    const claim = this.claims.get(context.id);
    const caller = claim?.run?.caller;
    if (!claim || !caller || !isSameJson(ownerOf(caller), ownerOf(context.asker)))
      throw new RefusalError('not_found', 'This instance is not running such a run.');
    claim.stop.interrupt('cancelled');
    context.json({}, HttpStatus.ACCEPTED);
  }

  @Route(Get, 'inspector/unknown', 'For an operator: the unknown writes in their reach')
  async unknown(context: RouteContext): Promise<void> {
    const operator = await this.admitOperator(context);
    const found = await callsInDoubtOfAll(this.access, MOST_UNKNOWN, operator);
    const writes = found.map(({ call: { token: _token, ...call }, ownerId, record }): UnknownEntry => {
      return { ...call, ownerId, error: record.outcome?.error?.message, at: record.endedAt };
    });
    context.json({ writes });
  }

  @Route(Post, 'inspector/runs/:id/settle', 'For an operator: say what became of an unknown write', {
    callId: TEXT,
    result: {},
    error: TEXT,
  })
  async settle(context: RouteContext): Promise<void> {
    const operator = await this.admitOperator(context);
    const { body } = context.request;
    if (!isObject(body)) throw new InputError('The body must be { callId, result } or { callId, error }.');
    const { callId, ...answer } = body;
    const stored = await this.access.load(context.id);
    const call =
      stored && isInReach(stored.header, operator) ? findCall(stored.state.calls, String(callId)) : undefined;
    // A call that still waits has a token too, and its result is its webhook's to give.
    if (!call?.token || !call.outcome) throw new RefusalError('not_found', 'The run has no such unknown write.');
    context.json(await this.answers.settle(call.token, answer as CallAnswer));
  }

  private async admit({ request }: RouteContext): Promise<void> {
    if (!(await this.responder.isAmong('allow', request)))
      throw new RefusalError('not_allowed', 'The inspector is not open to this user.');
  }

  private async isOperator({ request }: RouteContext): Promise<boolean> {
    return this.access.isConfigured && this.responder.isAmong('operator', request);
  }

  private async admitOperator(context: RouteContext): Promise<Staff> {
    await this.admit(context);
    if (!(await this.isOperator(context)))
      throw new RefusalError('not_allowed', 'This needs a store, and a user whom http.inspector.operator accepts.');
    return this.responder.owners.asStaff(context.asker);
  }
}

/** A breaker's key may be another user's data. */
function entryFor(
  { spec, forModel, approval, policy: { breaker } }: Tool,
  userKey: string | undefined,
  showsKeys: boolean,
): ToolEntry {
  const { name, effect, group, returns, dependsOn } = spec;
  return {
    name,
    effect,
    group,
    offered: forModel.function,
    returns,
    dependsOn,
    needsApproval: !!approval,
    breaker: breaker?.state(userKey) ?? 'off',
    circuits:
      breaker?.settings.key &&
      breaker.trippedKeys(userKey).map(({ key, state }) => (showsKeys ? { key, state } : { state })),
  };
}
