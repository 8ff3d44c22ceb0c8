// What a large catalogue costs: choosing among 5,000 tools against one whole 20-tool run, the boot, and the request's size.
import { boot } from '../support/library.js';
import { interleave } from '../support/measure.js';
import { startMockModel } from '../support/mock-model.js';

const VERBS = 'get list create update cancel approve export search archive verify'.split(' ');
const NOUNS =
  `order invoice parcel customer refund coupon ticket contract payment product review warehouse supplier employee report
  subscription address shipment budget campaign account device booking claim quote`.split(/\s+/);
const AREAS =
  `retail wholesale overseas mobile partner internal archived pending regional seasonal corporate student premium trial
  legacy rental urgent monthly annual shared`.split(/\s+/);
const BATCH = 300;

const parameters = {
  type: 'object',
  properties: { id: { type: 'integer', description: 'The id of the record' }, query: { type: 'string' } },
};
function toolsOf(count) {
  return Array.from({ length: count }, (_, n) => {
    const [verb, noun, area] = [VERBS[n % 10], NOUNS[Math.floor(n / 10) % 25], AREAS[Math.floor(n / 250) % 20]];
    const description = `${verb} a ${area} ${noun} record, with its ${NOUNS[(n * 7) % 25]} details`;
    return { name: `tool_n${n}`, description, group: area, parameters, effect: 'read', handler: (args) => args };
  });
}
const requestAt = (n) =>
  `Please ${VERBS[n % 10]} the ${AREAS[n % 20]} ${NOUNS[n % 25]} for me, and then ${VERBS[n % 7]} its ${NOUNS[n % 23]}.`;
let asked = 0;
// Each request is new, since rankings are cached.
const times = (job) => async () => {
  for (let n = 0; n < BATCH; n++) await job(`${requestAt(n)} No. ${asked++}`);
};

const mock = await startMockModel();
const model = { name: 'typical', baseURL: mock.baseURL };
const [small, large] = [await boot({ model }, toolsOf(20)), await boot({ model }, toolsOf(5_000))];
const jobs = [
  times((request) => small.orchestrator.run(request)),
  times((request) => large.orchestrator.selectTools(request)),
];
const [run, selection] = (await interleave(jobs, 7, 'cpuMs')).map((ms) => ms / BATCH);
console.log(
  `CPU: choosing among 5,000 tools ${selection.toFixed(2)} ms, a whole 20-tool run ${run.toFixed(2)} ms: ${(selection / run).toFixed(2)}`,
);

const bytes = [];
for (const { orchestrator } of [small, large]) {
  await mock.takeCounts();
  await orchestrator.run(requestAt(1), { model: { name: 'answer' } });
  bytes.push((await mock.takeCounts()).bytes);
}
console.log(`A request: ${bytes[1]} bytes with 5,000 tools, ${bytes[0]} with 20: ${(bytes[1] / bytes[0]).toFixed(2)}`);

const boots = [500, 5_000].map((count) => async () => {
  const { orchestrator, close } = await boot({}, toolsOf(count));
  await orchestrator.selectTools(requestAt(0));
  await close();
});
const [few, many] = await interleave(boots, 5);
console.log(
  `Boot and first ranking: 500 tools ${few.toFixed(0)} ms, 5,000 tools ${many.toFixed(0)} ms: ${(many / few).toFixed(1)}x`,
);
await Promise.all([small.close(), large.close()]);
mock.stop();
