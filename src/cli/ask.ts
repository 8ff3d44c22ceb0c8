import { styleText } from 'node:util';
import type { RunEvent } from 'nestjs-tool-orchestrator';
import { NO_MODEL_HELP, Settings } from '../settings.js';
import { withShop } from './command.js';
import { coloured, describeOutcome, oneLine, plain } from './terminal.js';
import { seeThrough } from './waits.js';

const note = (text: string): void => console.log(styleText('gray', text));
let isMidLine = false;

function show(event: RunEvent, startedAt: number): void {
  if (event.type === 'text_delta') {
    process.stdout.write(plain(isMidLine ? event.text : `\n${event.text}`));
    isMidLine = true;
    return;
  }
  if (isMidLine) console.log('\n');
  isMidLine = false;

  if (event.type === 'call_started') console.log(`→ ${event.tool} ${oneLine(JSON.stringify(event.args), 200)}`);
  if (event.type === 'call_parked' && event.on === 'settle') note(`… ${event.tool} waits for the bank.`);
  if (event.type === 'retrying') note(`↻ ${event.tool}: ${oneLine(event.error.message, 200)} Trying again.`);
  if (event.type === 'call_settled') {
    const { tool, outcome } = event;
    console.log(`← ${oneLine(tool, 64)} ${coloured(outcome.status, outcome.status)} ${describeOutcome(outcome)}`);
  }
  if (event.type === 'ended') {
    const { status, limit, text, turns, usage } = event.run;
    if (limit) console.log(plain(text));
    note(
      `${status}: ${turns} model turns, ${usage.totalTokens} tokens, ${((event.at - startedAt) / 1000).toFixed(1)} s`,
    );
  }
}

await withShop(async (shop) => {
  const { app, orchestrator, options } = shop;
  const { model } = app.get(Settings);
  if (!model) throw new Error(NO_MODEL_HELP);
  const question = process.argv.slice(2).join(' ').trim();
  if (!question)
    throw new Error('Ask something: npm run ask -- "What are the orders of the customer with phone 13800138000?"');

  note(`Asking ${model.name}…`);
  const startedAt = Date.now();
  orchestrator.events$.subscribe((event) => show(event, startedAt));
  await seeThrough(shop, await orchestrator.run(question, options));
});
