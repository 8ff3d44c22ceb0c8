import { approval } from '../features/approval/feature.js';
import { audit } from '../features/audit/tally.js';
import { conversation } from '../features/conversation/feature.js';
import { earlyStarts } from '../features/early-start/feature.js';
import { injectionGuard } from '../features/injection-guard/feature.js';
import { privacy } from '../features/privacy/feature.js';
import { routing } from '../features/routing/feature.js';
import { steering } from '../features/steering/feature.js';
import { subAssistants } from '../features/sub-assistant/feature.js';
import { waiting } from '../features/waiting/feature.js';
import { workflows } from '../features/workflow/feature.js';
import { writes } from '../features/writes/feature.js';
import type { RunIndex } from '../store/store.js';
import { isOpen } from '../types/run.js';
import type { ActiveRun } from './active-run.js';
import type { RunFeature } from './feature.js';
import type { RunState } from './state/state.js';

/** The features that take part in a run, in the order that they are told. Their stages are listed in `call/stages.ts`. */
const FEATURES: readonly RunFeature[] = [
  steering,
  subAssistants,
  earlyStarts,
  approval,
  writes,
  waiting,
  workflows,
  conversation,
  injectionGuard,
  privacy,
  routing,
  audit,
];

const byName = new Map<string, Function[]>();

/** This part of each feature that has it. */
export function partsOf<Name extends keyof RunFeature>(name: Name): NonNullable<RunFeature[Name]>[] {
  if (!byName.has(name))
    byName.set(
      name,
      FEATURES.flatMap((feature) => feature[name] ?? []),
    );
  return byName.get(name) as never;
}

export const isDue = (state: RunState): boolean => partsOf('isDue').some((part) => part(state));

export const callsWhenCancelled = (state: RunState): boolean =>
  partsOf('callsWhenCancelled').some((part) => part(state));

/** How a run stands that has parked or ended. `mailSeen` is how much of its mailbox its facts hold. */
export function indexOf(state: RunState, mailSeen: number | undefined, run?: ActiveRun): RunIndex {
  const { status, lastFactAt } = state;
  const endedAt = isOpen(state) ? undefined : lastFactAt;
  const index: RunIndex = { status, endedAt, settlementsSeen: mailSeen, waiting: [], holdsConversation: false };
  return Object.assign(index, ...partsOf('index').map((part) => part(state, run)));
}
