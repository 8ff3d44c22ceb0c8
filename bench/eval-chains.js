// Asks the example shop's configured model ten questions that each need a look-up by phone and then a second call.
// The questions and their expected calls are model-labelled.
import { NestFactory } from '@nestjs/core';
import { AppModule } from '../dist/app/app.module.js';
import { OrchestratorService } from './support/library.js';

const QUESTIONS = [
  ['What are the orders of the customer with phone 13800138000?', 'get_orders', 1],
  ['List the orders for 13900139000.', 'get_orders', 2],
  ['Which membership tier does the customer with phone 13700137000 have?', 'get_profile', 3],
  ['In which city does the customer 13900139000 live?', 'get_profile', 2],
  ['Does 13800138000 have any late orders?', 'get_orders', 1],
  ['Send a text to 13700137000 saying that the gloves ship tomorrow.', 'send_notification', 3],
  ['手机号 13800138000 的客户有哪些订单？', 'get_orders', 1],
  ['查一下 13700137000 的订单', 'get_orders', 3],
  ['13900139000 这位客户是什么会员等级？', 'get_profile', 2],
  ['电话是 13800138000 的客户住在哪个城市？', 'get_profile', 1],
];

process.env.RUN_STORE = ':memory:';
const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
let reached = 0;
for (const [question, tool, userId] of QUESTIONS) {
  const run = await app
    .get(OrchestratorService)
    .run(question)
    .catch((error) => error.run ?? Promise.reject(error));
  const isRight = run.calls.some((call) => call.tool === tool && call.status === 'ok' && call.args.userId === userId);
  reached += Number(isRight);
  const made = run.calls.map((call) => `${call.tool} ${call.status}`).join(', ');
  console.log(
    `${isRight ? 'yes' : 'no '} ${question} [${run.turns} requests: ${made || run.error?.code || 'no call'}]`,
  );
}
await app.close();
console.log(`${reached} of ${QUESTIONS.length} reached the right data.`);
