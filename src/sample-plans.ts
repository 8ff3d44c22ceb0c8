import cardRefund from './plans/card-refund.json' with { type: 'json' };
import demo from './plans/demo.json' with { type: 'json' };
import exchange from './plans/exchange.json' with { type: 'json' };
import lateOrders from './plans/late-orders.json' with { type: 'json' };

/** What the inspector offers to run. None needs a model. */
export const SAMPLE_PLANS = {
  'Orders, parcels and weather': demo,
  'A coupon for a lost parcel': lateOrders,
  'A refund that waits for the bank': cardRefund,
  'An exchange that is undone': exchange,
};
