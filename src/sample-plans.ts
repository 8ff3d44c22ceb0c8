import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from './local-model/address.js';

const read = (name: string): unknown => JSON.parse(readFileSync(join(PROJECT_ROOT, `src/plans/${name}.json`), 'utf8'));

/** What the inspector offers to run. None needs a model. */
export const SAMPLE_PLANS = {
  'Orders, parcels and weather': read('demo'),
  'A coupon for each late order': read('late-orders'),
  'A refund that waits for the bank': read('card-refund'),
  'An exchange that is undone': read('exchange'),
};
