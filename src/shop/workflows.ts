import type { Workflow } from 'nestjs-tool-orchestrator';
import { PhoneQuery } from './customers.dto.js';
import { OrderRef } from './orders.dto.js';
import type { Tracking } from './parcels.controller.js';

export const COMPENSATE: Workflow = {
  name: 'coupon_if_lost',
  description:
    'Compensate the customer with this phone number with a coupon, if any of their parcels is lost or missing. 丢件补偿，发优惠券',
  group: 'payments',
  parameters: PhoneQuery,
  plan: {
    steps: [
      { id: 'orders', tool: 'get_orders', args: { phone: '${args.phone}' }, show: [] },
      { id: 'parcels', tool: 'track_parcel', forEach: '${orders.result}', args: { orderId: '${item.orderId}' } },
      {
        id: 'coupons',
        tool: 'send_coupon',
        forEach: "${parcels.result[?@.status=='lost']}",
        args: { phone: '${args.phone}' },
      },
    ],
  },
  // No model words this, so it is in both of the shop's languages.
  answer({ parcels, coupons }: { parcels: Tracking[]; coupons: { coupon: string }[] }) {
    const lost = parcels.filter(({ status }) => status === 'lost').map(({ orderId }) => orderId);
    if (lost.length === 0) return 'No parcel is lost. 没有丢失的包裹。';
    return `Lost / 丢失: ${lost.join(', ')}. Coupons sent / 已发优惠券: ${coupons.map(({ coupon }) => coupon).join(', ')}.`;
  },
};

const ofOrder = { orderId: '${order.result.orderId}' };

export const EXCHANGE: Workflow = {
  name: 'exchange_order',
  description: "Exchange an order's item for a new one",
  group: 'exchanges',
  parameters: OrderRef,
  plan: {
    atomic: true,
    steps: [
      { id: 'order', tool: 'get_order', args: { orderId: '${args.orderId}' }, show: ['item'] },
      { id: 'stock', tool: 'reserve_item', args: ofOrder },
      { id: 'pickup', tool: 'book_pickup', args: ofOrder },
      { id: 'delivery', tool: 'book_delivery', args: ofOrder },
    ],
  },
};
