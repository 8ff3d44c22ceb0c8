import type { RunFeature } from '../../run/feature.js';
import { askAhead } from './ask-ahead.js';
import { approvalsToList, stopsByCall } from './denial-stops.js';
import { outcomeIfDenied } from './denial.js';

export const approval: RunFeature = {
  beforePark: askAhead,
  beforeRecord(run, fact) {
    if (fact.type === 'paused') fact.stops = stopsByCall(run);
  },
  outcomeIfClosed: (_run, call) => outcomeIfDenied(call),
  index: ({ calls }) => ({ waiting: approvalsToList(calls) }),
};
