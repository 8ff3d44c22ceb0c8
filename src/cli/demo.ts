import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { type RunEvent, toMermaid } from 'nestjs-tool-orchestrator';
import { PROJECT_ROOT } from '../local-model/address.js';
import { withShop } from './command.js';
import { showInjection } from './injection-demo.js';
import { describeOutcome } from './terminal.js';
import { drawTimeline, labelOf } from './timeline.js';
import { seeThrough } from './waits.js';

await withShop(async (shop) => {
  const { orchestrator, options } = shop;
  const { values, positionals } = parseArgs({
    options: { mermaid: { type: 'boolean' }, injection: { type: 'boolean' } },
    allowPositionals: true,
  });
  if (values.injection) return showInjection(shop);
  // npm runs scripts in the project's root, and keeps the user's own folder in INIT_CWD.
  const file = resolve(process.env.INIT_CWD ?? '', positionals[0] ?? join(PROJECT_ROOT, 'src/plans/demo.json'));
  const bytes = await readFile(file).catch((error: Error) => {
    throw new Error(`Cannot read the plan: ${error.message}`);
  });

  const events: RunEvent[] = [];
  orchestrator.events$.subscribe((event) => events.push(event));
  const plan = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  const { calls } = await seeThrough(shop, await orchestrator.runPlan(plan, options));

  if (values.mermaid) return console.log(toMermaid({ calls }));
  console.log(
    drawTimeline(
      calls,
      events.filter((event) => event.type === 'retrying'),
    ),
    '\n',
  );
  for (const call of calls) console.log(`${labelOf(call)} → ${describeOutcome(call)}`);
});
