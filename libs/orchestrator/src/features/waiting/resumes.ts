import { Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { type AsUser, StoredRuns } from '../../host/stored-runs.js';
import { aModelOverride } from '../../model/model-options.js';
import type { RunOptions } from '../../run/settings/options.js';
import { Owners } from '../../run/settings/owners.js';
import type { Listener, RunEvent } from '../../run/state/events.js';
import type { RunState } from '../../run/state/state.js';
import { PERMISSION_RULES, type ToolPermissions } from '../../tools/permissions.js';
import { callOf, findCall, isWaiting } from '../../types/call-record.js';
import { InputError } from '../../types/errors.js';
import { isOwnedBy } from '../../types/owner.js';
import type { ClientResult, Decision, Run } from '../../types/run.js';
import { shape } from '../../util/check-options.js';
import { eventsOf } from '../../util/events-of.js';
import { checkDecisions, Decisions } from '../approval/decisions.js';
import { Twins } from '../retries/twins/twins.js';
import { checkClientResults, OutsideAnswers } from './outside-answers.js';

/** When the owner resumes, `tools` and `groups` narrow what the run may use from then on. */
export interface ResumeOptions extends AsUser, ToolPermissions {
  decisions?: readonly Decision[];
  /** The owner's answers to client tools. */
  results?: readonly ClientResult[];
  /** Needed only if the run had a model of its own, with a key or code that was not stored. An approver's must be the same. */
  model?: RunOptions['model'];
}

/** What an HTTP route adds to a resume. */
export interface ClientResume {
  /** Given the run's assistant, another whose tools narrow the run too. */
  limitOn?: (runsOwn: string | undefined) => string | undefined;
  /** Its client sends all the answers of a message each time, also those that it has sent before. */
  resendsOld?: boolean;
  isConnected?: () => boolean;
}

/** If none is new, all count, so that the client hears why. */
function newAmong(all: readonly { callId: string }[], { calls }: RunState): (one: { callId: string }) => boolean {
  const isNew = ({ callId }: { callId: string }): boolean =>
    !findCall(calls, callId) || isWaiting(callOf(calls, callId));
  return all.some(isNew) ? isNew : () => true;
}

const checkResumeOptions = shape({ model: aModelOverride, ...PERMISSION_RULES });

/** Takes people's answers to a parked run, and goes on with it. */
@Injectable()
export class Resumes {
  constructor(
    private readonly owners: Owners,
    private readonly stored: StoredRuns,
    private readonly decisions: Decisions,
    private readonly answers: OutsideAnswers,
    private readonly twins: Twins,
  ) {}

  async resume(id: string, options: ResumeOptions, listener?: Listener, client: ClientResume = {}): Promise<Run> {
    const { user, decisions = [], results = [], model, tools, groups } = options;
    checkDecisions(decisions);
    checkClientResults(results);
    if (decisions.length + results.length === 0)
      throw new InputError(
        'There must be at least one of decisions, as { callId, approve }, or of results, as { callId, result }.',
      );
    checkResumeOptions({ model, tools, groups }, 'options');
    const asker = this.owners.of(user);

    return this.stored.whenFree(async () => {
      const stored = await this.stored.loadFor(id, asker);
      const isNew = client.resendsOld ? newAmong([...decisions, ...results], stored.state) : () => true;
      const asked = await this.decisions.allowed(stored, asker, decisions.filter(isNew));
      const answers = await this.answers.ofClient(stored, asker, results.filter(isNew));
      // A call can be seen to wait while the other branches of its run are still finishing.
      if (stored.header.status === 'running') return undefined;
      const assistant = client.limitOn?.(stored.state.started!.options.assistant);
      const purpose = { for: 'resume', asker, options: { ...options, assistant } } as const;
      const facts = [...(await this.decisions.confirmed(stored, purpose, asked)), ...answers];
      const run = await this.stored.goOn(stored, { purpose, facts, listener });
      if (isOwnedBy(stored.header, asker) && client.isConnected?.()) await this.twins.noteResumed(stored.state, run);
      return run;
    });
  }

  stream(id: string, options: ResumeOptions, client?: ClientResume): Observable<RunEvent> {
    return eventsOf((listener) => this.resume(id, options, listener, client));
  }
}
