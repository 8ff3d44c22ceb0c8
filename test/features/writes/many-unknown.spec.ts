import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, write } from '../../support/boot.js';

it('knows each of a long list of unknown writes in later messages, and forgets one that is settled', async () => {
  const wire = write('wire', () => Promise.reject(new Error('reset')), { resilience: { breaker: false } });
  const { orchestrator } = await boot({ store: memoryStore(), tools: [wire] });
  const send = (...numbers) => {
    const model = scriptedModel([...(numbers.length ? [numbers.map((n) => callsTool('wire', { n }))] : []), 'Done.']);
    return orchestrator.run('Go.', { user: { id: 1 }, conversationId: 'c', model });
  };
  await send(...Array(30).keys());
  await send(30);
  await send();
  await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, { error: 'Never arrived.' });
  await send(31);
  for (let n = 0; n < 110; n++) await send();
  await send(32);
  const { approvals } = await send(0, 1, 30, 31, 32, 33);
  expect(approvals.map(({ args }) => args.n)).toEqual([1, 30, 31, 32]);
});
