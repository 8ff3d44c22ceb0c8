import { mainJob } from './main-job';

it('runs the main job', async () => {
  expect(await mainJob()).toBe('Hi.');
}, 60_000);
