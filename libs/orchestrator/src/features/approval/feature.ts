import type { RunFeature } from '../../run/feature.js';
import { waitingCalls } from '../waiting/waiting-calls.js';
import { askAhead } from './ask-ahead.js';
import { outcomeIfDenied } from './denial.js';

export const approval: RunFeature = {
  beforePark: askAhead,
  outcomeIfClosed: (_run, call) => outcomeIfDenied(call),
  index: ({ calls }) => ({ waiting: waitingCalls(calls).filter(({ on }) => on === 'approval') }),
};
