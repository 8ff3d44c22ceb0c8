import { inspect } from 'node:util';
import { Injectable } from '@nestjs/common';
import type { Asker } from '../../run/settings/owners.js';
import { ToolRegistry } from '../../tools/registry.js';
import type { PendingApproval } from '../../types/lists.js';
import { isInReach, isOwnedBy, ownerKey, type Staff, type StoredOwner } from '../../types/owner.js';
import type { Approval } from '../../types/run.js';
import { deepCopy } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { digestOf } from '../../util/portable-names.js';
import { setMostRecent } from '../../util/recent.js';
import { StopSignal, within } from '../../util/stop-signal.js';

/** A list asks anew about this many calls. For those after them, a refusal is remembered, since clients poll. */
const ALWAYS_ASKED = 200;
const REMEMBER_MS = 60_000;
const MOST_APPROVERS = 200;
/** After this long a list goes on to the next call, and comes back for the answer at its end. */
const SLOW_MS = 20;
const MOST_SLOW = 100;
const LONGEST_WAIT_AT_END_MS = 2_000;

export type Approver = Asker & Staff;

/** What has been asked on behalf of one approver. A promise is an answer that was slow, and may still be to come. */
interface Asked {
  until: number;
  answers: Map<string, false | Promise<boolean>>;
}

/** Asks a tool's `approval.by`. One that throws or hangs only keeps its own call from being seen and decided. */
@Injectable()
export class Approvers {
  private readonly asked = new Map<string, Asked>();

  constructor(private readonly registry: ToolRegistry) {}

  mayDecide(
    { tool: name, args, needsOther }: Approval,
    run: StoredOwner,
    approver: Approver,
  ): boolean | Promise<boolean> {
    const isOwner = isOwnedBy(run, approver);
    const tool = this.registry.find(name);
    const by = tool?.approval?.by;
    if (!by && !needsOther) return isOwner;
    if (!by || approver.userId === undefined || isOwner || !isInReach(run, approver)) return false;
    const refuse = (error: unknown): false => (logFailure(`approval.by of ${name} failed`, error), false);
    try {
      const answer = by(approver.user, { tool: name, args: deepCopy(args), ownerId: run.userId!, tenant: run.tenant });
      if (typeof answer !== 'object') return !!answer;
      return within(answer, new StopSignal(), tool.policy.maxWaitMs, 'It').then(Boolean, refuse);
    } catch (error) {
      return refuse(error);
    }
  }

  /** The first `limit` that this user may decide on. One whose `by` has not answered in time is in a later list. */
  async decidableAmong(
    all: AsyncIterable<[PendingApproval, StoredOwner]>,
    approver: Approver,
    limit: number,
  ): Promise<PendingApproval[]> {
    const { answers } = this.askedFor(approver);
    const found: { approval: PendingApproval; isDecidable?: boolean; id: string; isFar: boolean }[] = [];
    const slow: Promise<unknown>[] = [];
    const slowByTool = new Map<string, number>();
    let [seen, decidable] = [0, 0];
    for await (const [approval, run] of all) {
      const { runId, callId, tool } = approval;
      const id = runId + callId;
      const known = ++seen > ALWAYS_ASKED || answers.get(id) ? answers.get(id) : undefined;
      if (known === undefined && (slowByTool.get(tool) ?? 0) >= MOST_SLOW) continue;
      const answer = known ?? this.mayDecide(approval, run, approver);
      const soon = typeof answer === 'boolean' ? answer : await orUndefinedAfter(answer, known ? 0 : SLOW_MS);

      if (soon === false && seen > ALWAYS_ASKED) answers.set(id, false);
      else if (soon !== undefined) answers.delete(id);
      if (soon === false) continue;
      const entry: (typeof found)[number] = { approval, isDecidable: soon, id, isFar: seen > ALWAYS_ASKED };
      found.push(entry);
      if (soon && ++decidable === limit) break;
      if (soon) continue;
      const late = answer as Promise<boolean>;
      answers.set(id, late);
      slowByTool.set(tool, (slowByTool.get(tool) ?? 0) + 1);
      slow.push(late.then((may) => ((entry.isDecidable = may), slowByTool.set(tool, slowByTool.get(tool)! - 1))));
    }
    if (slow.length > 0) await orUndefinedAfter(Promise.all(slow), LONGEST_WAIT_AT_END_MS);
    // A slow answer serves one list, so that a right which is taken away does not last.
    for (const { id, isDecidable, isFar } of found)
      if (isDecidable || (isDecidable === false && !isFar)) answers.delete(id);
    return found.flatMap(({ approval, isDecidable }) => (isDecidable ? approval : [])).slice(0, limit);
  }

  /** A user whose fields have changed, as by a new role, is asked about anew. */
  private askedFor(approver: Approver): Asked {
    const key = digestOf(`${inspect(approver.user, { depth: 3 })} ${ownerKey(approver)}`, 32);
    const known = this.asked.get(key);
    const asked = known && known.until > Date.now() ? known : { until: Date.now() + REMEMBER_MS, answers: new Map() };
    setMostRecent(this.asked, key, asked, MOST_APPROVERS);
    return asked;
  }
}

function orUndefinedAfter<T>(work: Promise<T>, ms: number): Promise<T | undefined> {
  return within(work, new StopSignal(), ms, '').catch(() => undefined);
}
