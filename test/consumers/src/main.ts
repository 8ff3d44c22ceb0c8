import assert from 'node:assert/strict';
import { mainJob } from './main-job.js';

void mainJob().then((answer) => {
  assert.equal(answer, 'Hi.');
  console.log('The compiled application ran the main job.');
});
