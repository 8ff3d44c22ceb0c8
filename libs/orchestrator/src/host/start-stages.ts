import type { Type } from '@nestjs/common';
import { Conversations } from '../features/conversation/conversations.js';
import { Retries } from '../features/retries/retries.js';
import { Twins } from '../features/retries/twins/twins.js';
import { NestedRuns } from '../features/sub-assistant/nested-runs.js';
import { UnsavedUndos } from '../features/workflow/unsaved-undos.js';
import type { StartStage } from './start.js';

/** A new run's way from its request to its first fact, from the outside in. Each is a provider of the module. */
export const START_STAGES: Type<StartStage>[] = [
  NestedRuns,
  Retries, // answers a named request from its earlier run, or goes on from that
  Twins, // notes what the client of an unnamed request got
  Conversations, // ends or passes the conversation's parked run, and refuses a message beside a running one
  UnsavedUndos,
  // Here `NewRuns` saves the run, and executes it or queues it.
];
