// Each job twice: as a workflow over the shop's tools, and as the hand-written tool that another library would need.
import { COMPENSATE } from '../../dist/app/shop/workflows.js';

const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });
const BY_PHONE = object({ phone: { type: 'string', description: "The customer's phone number" } });
const REFUND = object({
  orderId: { type: 'string', description: 'Such as SO-1234' },
  amount: { type: 'number', description: 'In yuan' },
});

async function trackAll({ phone }, call) {
  const orders = await call('get_orders', await call('get_user_id', { phone }));
  return Promise.all(orders.map(({ orderId }) => call('track_parcel', { orderId })));
}

const refundIf = (status, look) => ({
  name: `refund_order_if_${status}`,
  description: `Refund an amount in yuan for one order id, if it is ${status}`,
  parameters: REFUND,
  plan: {
    steps: [
      { id: 'found', tool: look, args: { orderId: '${args.orderId}' }, show: ['status'] },
      {
        id: 'refund',
        tool: 'refund_order',
        when: [{ left: '${found.result.status}', op: '==', right: status }],
        args: { orderId: '${args.orderId}', amount: '${args.amount}' },
      },
    ],
  },
  answer: ({ found, refund }) => (refund ? `Refunded ${refund.amount} yuan.` : `No refund: it is ${found.status}.`),
  async byHand(args, call) {
    const found = await call(look, { orderId: args.orderId });
    return found.status === status ? call('refund_order', args) : found;
  },
});

export const JOBS = [
  {
    name: 'track_all_parcels',
    description: 'Track the parcels of all orders of the customer with this phone number. 查快递',
    parameters: BY_PHONE,
    plan: { steps: COMPENSATE.plan.steps.slice(0, 2) },
    answer: ({ parcels }) => parcels.map(({ orderId, status, place }) => `${orderId}: ${status}, ${place}`).join('\n'),
    byHand: trackAll,
  },
  {
    ...COMPENSATE,
    parameters: BY_PHONE,
    async byHand(args, call) {
      const [parcels, coupons] = [await trackAll(args, call), []];
      for (const { status } of parcels)
        if (status === 'lost') coupons.push(await call('send_coupon', await call('get_user_id', args)));
      return { parcels, coupons };
    },
  },
  refundIf('lost', 'track_parcel'),
  refundIf('late', 'get_order'),
];
