// What the mock model says, turn by turn. A contender without plans gets the best that plain calls allow.
export const ANSWER = { text: 'All the records were found, and each of them is in order.' };
export const RECORDS = Array.from({ length: 200 }, (_, id) => ({
  id,
  customer: `Customer ${id}`,
  city: 'Shanghai',
  total: 100 + id,
}));
export const isLost = (id) => id % 40 === 0;

const lookUps = (count) => [
  {
    calls: Array.from({ length: count }, (_, id) => [`tool_n${id % 20}`, { id, query: 'late orders' }]),
    chunkChars: 12,
  },
  ANSWER,
];
const plan = (steps) => [{ calls: [['run_plan', { steps }]] }, ANSWER];
/** Nested arguments with decimals, and an answer in Chinese. */
const quotes = (calls, lines, sentences) => [
  {
    calls: Array.from({ length: calls }, (_, id) => [
      `quote_n${id % 20}`,
      {
        customer: `客户 ${id}`,
        lines: Array.from({ length: lines }, (_line, n) => ({ sku: `SKU-${id}-${n}`, count: n + 1, price: 19.9 + n })),
      },
    ]),
    chunkChars: 16,
  },
  { text: '报价已经算好，"含税"的总额见下表。\n'.repeat(sentences).trim(), chunkChars: 3 },
];
const PACED = { firstTokenMs: 300, tokenMs: 10 };
const LINKS = [0, 1, 2, 3];

export const SCRIPTS = {
  answer: { turns: [ANSWER] },
  typical: { turns: lookUps(8) },
  loaded: { turns: lookUps(8), firstTokenMs: 200 },
  whole: { turns: lookUps(8), firstTokenMs: 200 },
  small: { turns: quotes(3, 2, 3) },
  large: { turns: quotes(60, 20, 300) },
  calls100: { turns: lookUps(100) },
  calls1000: { turns: lookUps(1_000) },
  chain: { ...PACED, turns: [...LINKS.map((n) => ({ calls: [[`tool_n${n}`, { id: n }]] })), ANSWER] },
  'chain-plan': {
    ...PACED,
    turns: plan(
      LINKS.map((n) => ({ id: `s${n}`, tool: `tool_n${n}`, args: { id: n && `\${s${n - 1}.result.next}` } })),
    ),
  },
  fanOut: {
    turns: [
      { calls: [['list_orders', {}]] },
      { calls: RECORDS.map(({ id }) => ['track_parcel', { id }]) },
      { calls: RECORDS.filter(({ id }) => isLost(id)).map(({ id }) => ['send_coupon', { id }]) },
      ANSWER,
    ],
  },
  'fanOut-plan': {
    turns: plan([
      { id: 'orders', tool: 'list_orders', args: {}, show: [] },
      { id: 'track', tool: 'track_parcel', forEach: '${orders.result}', args: { id: '${item.id}' }, show: [] },
      { id: 'sorry', tool: 'send_coupon', forEach: "${track.result[?@.status=='lost']}", args: { id: '${item.id}' } },
    ]),
  },
};
