import { Get, HttpStatus, Inject } from '@nestjs/common';
import { from } from 'rxjs';
import { type AuditedRun, AuditedRuns } from '../../features/audit/masked-run.js';
import { type FindOptions, RunSearch, type StatsOptions } from '../../features/audit/run-search.js';
import { toCase } from '../../features/evaluation/to-case.js';
import { eventFor } from '../../run/state/events.js';
import { apply, emptyState, fold } from '../../run/state/state.js';
import { toRun } from '../../run/state/view.js';
import { outlineOf } from '../../store/outline.js';
import { ConfigurationError, InputError, RefusalError } from '../../types/errors.js';
import { isInReach, isOwnedBy, type Staff } from '../../types/owner.js';
import type { RunStatus } from '../../types/run.js';
import { withoutUndefined } from '../../util/json.js';
import { cut, quote } from '../../util/text.js';
import { runFormat } from '../formats/run-events.js';
import { Route, Routes } from '../route.decorator.js';
import type { RouteContext } from '../run-responder.js';
const PAGE = 20;

/** What the inspector's auditors read. A run's owner may also download it as a case. */
export class AuditRoutes extends Routes {
  @Inject() private readonly search!: RunSearch;
  @Inject() private readonly audited!: AuditedRuns;

  @Route(Get, 'inspector/audit/runs', 'For an auditor: find runs')
  async find(context: RouteContext): Promise<void> {
    const [userId, tool, status, before] = ['userId', 'tool', 'status', 'before'].map((name) => context.query(name));
    const filter = {
      ...(await this.filterOf(context)),
      ...(userId && { userId }),
      tool,
      status: status as RunStatus,
      before,
      limit: PAGE,
    };
    const runs = await asked(this.search.find(filter));
    for (const run of runs) {
      const stored = await this.access.load(run.id, context.asker);
      const [started] = stored ? (await this.audited.read(stored, true)).facts : [];
      run.question = started?.type === 'started' ? cut(outlineOf(started).question, 200) : '';
    }
    context.json({ runs, next: runs[PAGE - 1]?.id });
  }

  @Route(Get, 'inspector/audit/stats', 'For an auditor: failures and cost')
  async stats(context: RouteContext): Promise<void> {
    const by = context.query('by') as StatsOptions['by'];
    context.json({ rows: await asked(this.search.stats({ ...(await this.filterOf(context)), by })) });
  }

  @Route(Get, 'inspector/audit/runs/:id/events', "For an auditor: a run's events so far")
  async events(context: RouteContext): Promise<void> {
    const { facts } = await this.read(context);
    const state = emptyState(context.id);
    const events = facts.map((fact) => (apply(state, fact), eventFor(fact, state)));
    await context.deliver(from(events), runFormat('inspector', true));
  }

  @Route(Get, 'inspector/runs/:id/case', 'For an auditor or its owner: a run as a case for evaluate()')
  async download(context: RouteContext): Promise<void> {
    const { facts, history } = await this.read(context, true);
    // A replay has issued none of these placeholders, and would refuse a call that holds one.
    const json = JSON.stringify(toCase(toRun(fold(context.id, facts)), { history }), null, 2).replace(
      /\[((?:email|phone|private):\w{6})\]/g,
      '<$1>',
    );
    context.exchange.send(HttpStatus.OK, json, {
      'content-type': 'application/json; charset=utf-8',
      'content-disposition': `attachment; filename="case-${facts[0]!.runId}.json"`,
    });
  }

  private async read(context: RouteContext, admitsOwner = false): Promise<AuditedRun> {
    const stored = await this.access.load(context.id, context.asker);
    const isOwn = admitsOwner && !!stored && isOwnedBy(stored.header, context.asker);
    const staff = await this.admit(context, isOwn);
    if (!stored || !isInReach(stored.header, staff))
      throw new RefusalError('not_found', `Run not found: ${quote(context.id)}.`);
    return this.audited.read(stored, !isOwn);
  }

  private async filterOf(context: RouteContext): Promise<Pick<FindOptions, 'tenant' | 'since'>> {
    const { tenant = null, crossesTenants } = await this.admit(context);
    return withoutUndefined({
      tenant: crossesTenants ? context.query('tenant') : tenant,
      since: Number(context.query('since') ?? 0),
    });
  }

  private async admit({ request, asker }: RouteContext, isOwn = false): Promise<Staff> {
    const { responder } = this;
    if (
      !this.access.isConfigured ||
      !(await responder.isAmong('allow', request)) ||
      !(isOwn || (await responder.isAmong('auditor', request)))
    )
      throw new RefusalError('not_allowed', 'This needs a store, and a user whom http.inspector.auditor accepts.');
    return responder.owners.asStaff(asker);
  }
}

/** These options come from a query, so a wrong one is the client's mistake. */
const asked = <T>(work: Promise<T>): Promise<T> =>
  work.catch((error: unknown) =>
    Promise.reject(error instanceof ConfigurationError ? new InputError(error.message) : error),
  );
