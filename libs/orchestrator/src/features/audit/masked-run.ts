import { Injectable } from '@nestjs/common';
import { RunHost } from '../../host/run-host.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import type { StoredFact } from '../../store/store.js';
import type { Message } from '../../types/messages.js';
import { isOpen } from '../../types/run.js';
import { isObject, type Json, mapValues } from '../../util/json.js';
import { loadMemory } from '../conversation/memory.js';
import { maskValue } from '../privacy/mask-messages.js';
import { patternFrom } from '../privacy/patterns.js';
import { masksOf } from '../privacy/run-masks.js';
import { settleLate } from '../waiting/late-settlements.js';
/** The fields of facts that hold what users, models and tools have said. The others hold ids, names and times. */
const SAID = new Set(
  'input plan message messages written args lent validated edit result error preview trace items text output reason correction privateValues'.split(
    ' ',
  ),
);

export interface AuditedRun {
  /** With its late outcomes. */
  facts: StoredFact[];
  /** What its model was shown of its conversation. */
  history: Message[];
}

/** Reads a stored run whole, for someone who may not be its owner. */
@Injectable()
export class AuditedRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly host: RunHost,
  ) {}

  read(stored: StoredRun, isMasked: boolean): Promise<AuditedRun> {
    const { header, log } = stored;
    return this.host.withCopy(stored, { for: 'deadline' }, async (copy) => {
      const facts = [...log.facts, ...(isOpen(copy.state) ? [] : await settleLate(this.access, copy.state, header))];
      if (header.conversationId !== undefined)
        copy.memory = await loadMemory(
          await this.access.storeFor(header),
          header,
          copy.state,
          copy.settings.limits.maxHistoryChars,
        );
      // Its assistant may depend on its owner, so its patterns are those that it had.
      const patterns = facts.flatMap((fact) => (fact.type === 'started' && fact.patterns) || []);
      copy.settings.private = [...(copy.settings.private ?? []), ...patterns.map(patternFrom)];
      const [history, masks] = [copy.memory?.messages ?? [], isMasked && masksOf(copy)];
      if (!masks) return { facts, history };
      const masked = (value: unknown, key: string): unknown =>
        SAID.has(key) ? maskValue(masks, value as Json, key) : isObject(value) ? mapValues(value, masked) : value;
      return {
        facts: facts.map((fact) => masked(fact, '') as StoredFact),
        history: masked(history, 'messages') as Message[],
      };
    });
  }
}
