// Questions for the example shop, with the calls that answer them. They are model-labelled, and were fixed before any tuning.
// A question counts if all its calls succeed and no other write does. One with no calls counts if none is made.
const user = (tool, userId) => [tool, { userId }];
const order = (tool, orderId) => [tool, { orderId }];
const weather = (...names) => ['get_weather', { city: new RegExp(names.join('|'), 'i') }];

export const QUESTIONS = {
  single: [
    ['Where is the parcel of order SO-2001?', order('track_parcel', 'SO-2001')],
    ['How is the weather in Shanghai?', weather('Shanghai')],
    ['What is your policy on returns?', ['search_help', {}]],
    ['订单 SO-1001 的金额是多少？', order('get_order', 'SO-1001')],
    ['北京天气怎么样？', weather('Beijing', '北京')],
    ['给订单 SO-3001 退款 5 元', ['refund_order', { orderId: 'SO-3001', amount: 5 }]],
  ],
  parallel: [
    ['Track the parcels of SO-1002 and SO-2002.', order('track_parcel', 'SO-1002'), order('track_parcel', 'SO-2002')],
    ['Compare the weather in Beijing and Tianjin.', weather('Beijing'), weather('Tianjin')],
    ['上海和天津今天天气如何？', weather('Shanghai', '上海'), weather('Tianjin', '天津')],
    ['SO-1003 和 SO-2001 的快递分别到哪了？', order('track_parcel', 'SO-1003'), order('track_parcel', 'SO-2001')],
  ],
  chained: [
    ['Show me all orders of the customer whose phone is 13700137000.', user('get_orders', 3)],
    ['What has the customer with phone 13900139000 ordered?', user('get_orders', 2)],
    ['What is the name of the customer with phone 13800138000?', user('get_profile', 1)],
    ['Is the customer with phone 13900139000 a gold member?', user('get_profile', 2)],
    ['Give a coupon to the customer with phone 13700137000.', user('send_coupon', 3)],
    ['Text the customer at 13800138000 that their refund is on its way.', user('send_notification', 1)],
    ['列出手机号 13900139000 的客户的所有订单', user('get_orders', 2)],
    ['电话 13700137000 的客户买过什么？', user('get_orders', 3)],
    ['手机号是 13800138000 的客户是什么会员等级？', user('get_profile', 1)],
    ['手机号 13700137000 的客户叫什么名字？', user('get_profile', 3)],
    ['给手机号 13900139000 的客户发一张优惠券', user('send_coupon', 2)],
    ['发短信通知 13700137000 的客户：订单明天发货', user('send_notification', 3)],
  ],
  conditional: [
    [
      'If the parcel of SO-1003 is lost, give the customer with phone 13800138000 a coupon.',
      order('track_parcel', 'SO-1003'),
      user('send_coupon', 1),
    ],
    ['Track SO-2001, and only if it is lost, refund 10 yuan of it.', order('track_parcel', 'SO-2001')],
    [
      '如果订单 SO-1002 的状态是延迟，就退款 8 元',
      order('get_order', 'SO-1002'),
      ['refund_order', { orderId: 'SO-1002', amount: 8 }],
    ],
    ['查一下 SO-1001 的快递，如果丢了就给 13800138000 发优惠券', order('track_parcel', 'SO-1001')],
  ],
  'no tool': [['Hello!'], ['Thanks, that is all for today.'], ['你好，你是谁？'], ['谢谢，再见']],
};

const refund = (orderId, amount) => ['refund_order', { orderId, amount }];
const tracks = (...orderIds) => orderIds.map((orderId) => order('track_parcel', orderId));
const [OF_A, OF_B, OF_C] = [tracks('SO-1001', 'SO-1002', 'SO-1003'), tracks('SO-2001', 'SO-2002'), tracks('SO-3001')];

/** The kinds of question that `support/workflows.js` was written for. */
export const WORKFLOW_QUESTIONS = {
  'fan-out': [
    ['Where are all the parcels of the customer with phone 13800138000?', ...OF_A],
    ['Track every order that 13900139000 has placed.', ...OF_B],
    ['手机号 13900139000 的客户的所有包裹现在分别到哪了？', ...OF_B],
    ['帮我查一下 13800138000 每个订单的快递', ...OF_A],
  ],
  'fan-out, condition': [
    [
      'The customer at 13800138000 says a parcel went missing. Compensate them for any that are lost.',
      ...OF_A,
      user('send_coupon', 1),
    ],
    ['Check the parcels of 13900139000, and give a coupon for each lost one.', ...OF_B],
    ['客户 13800138000 如果有丢失的包裹，就给他补偿', ...OF_A, user('send_coupon', 1)],
    ['看看 13700137000 有没有丢件，有的话发优惠券补偿', ...OF_C],
  ],
  condition: [
    ['If the parcel of SO-1003 is lost, refund 30 yuan.', ...tracks('SO-1003'), refund('SO-1003', 30)],
    ['Refund 15 yuan of SO-2002, but only if its parcel is lost.', ...tracks('SO-2002')],
    ['如果 SO-1003 的包裹丢了，退款 12 元', ...tracks('SO-1003'), refund('SO-1003', 12)],
    ['SO-1002 的快递要是丢了就退 9 元，没丢就算了', ...tracks('SO-1002')],
    ['If order SO-2002 is late, refund 6 yuan of it.', order('get_order', 'SO-2002'), refund('SO-2002', 6)],
    ['Give 7 yuan back on SO-1001 in case that order is late.', order('get_order', 'SO-1001')],
    ['订单 SO-1002 如果延迟了，退 4 元', order('get_order', 'SO-1002'), refund('SO-1002', 4)],
    ['要是 SO-2001 迟到了，就退款 11 元', order('get_order', 'SO-2001')],
  ],
};
