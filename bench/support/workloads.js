// The tools that go with each script of the mock model, and the number of calls that one run must make.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { isLost, RECORDS } from './scripts.js';

const byId = z.object({ id: z.number().int().describe('The id of the record') });
const search = byId.extend({ query: z.string().describe('What to look for') });
const found = ({ id }) => ({ id, next: id + 1, status: 'in order' });
const slowly = (handler) => (args) => sleep(100, handler(args));

const tool = (name, description, schema, handler, effect = 'read') => ({ name, description, schema, handler, effect });
const twenty = (schema, handler) =>
  Array.from({ length: 20 }, (_, n) => tool(`tool_n${n}`, `Looks up a record in register ${n}`, schema, handler));

const order = z.object({
  customer: z.string(),
  lines: z.array(z.object({ sku: z.string(), count: z.number().int(), price: z.number() })),
});
const quote = ({ customer, lines }) => ({
  customer,
  lines: lines.map(({ sku, count, price }) => ({ sku, total: count * price })),
});
const quoting = Array.from({ length: 20 }, (_, n) => tool(`quote_n${n}`, `Prices an order in shop ${n}`, order, quote));

export const WORKLOADS = {
  small: { tools: quoting, calls: 3 },
  large: { tools: quoting, calls: 60 },
  typical: { tools: twenty(search, found), calls: 8 },
  loaded: { tools: twenty(search, slowly(found)), calls: 8 },
  whole: { tools: twenty(search, slowly(found)), calls: 8, stream: false },
  calls100: { tools: twenty(search, found), calls: 100 },
  calls1000: { tools: twenty(search, found), calls: 1_000 },
  chain: { tools: twenty(byId, slowly(found)), calls: 4 },
  fanOut: {
    tools: [
      tool('list_orders', 'Lists the late orders', z.object({}), () => RECORDS),
      tool('track_parcel', 'Tracks an order', byId, ({ id }) => ({ id, status: isLost(id) ? 'lost' : 'in transit' })),
      tool('send_coupon', 'Sends a coupon for an order', byId, ({ id }) => ({ id, sent: true }), 'write'),
    ],
    calls: 1 + RECORDS.length + RECORDS.filter(({ id }) => isLost(id)).length,
  },
};
