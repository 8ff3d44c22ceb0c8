import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Run } from 'nestjs-tool-orchestrator';
import { StaffService } from '../shop/staff.service.js';
import type { Shop } from './command.js';
import { oneLine } from './terminal.js';

/** Gives the next line that is typed, or `undefined` if no more can come. */
type Ask = (question: string) => Promise<string | undefined>;

const shown = (value: unknown): string => oneLine(JSON.stringify(value), 2_000);

/** Lets the person at the terminal play the customer and the supervisor, and waits for the bank, until the run no longer waits. */
export async function seeThrough(shop: Shop, parked: Run): Promise<Run> {
  if (parked.approvals.length + parked.waiting.length === 0) return parked;
  const terminal = createInterface({ input: process.stdin, terminal: false, signal: shop.options.signal });
  const lines = terminal[Symbol.asyncIterator]();
  const ask: Ask = async (question) => (process.stdout.write(question), (await lines.next()).value);
  try {
    let run = parked;
    while (/^(?:running|waiting|awaiting_approval)$/.test(run.status)) {
      const next = await nextOf(shop, run, ask);
      if (!next) break;
      run = next;
    }
    return run;
  } finally {
    terminal.close();
  }
}

/** `undefined` if nobody is there to answer. */
async function nextOf({ app, orchestrator, options }: Shop, run: Run, ask: Ask): Promise<Run | undefined> {
  const owner = { user: options.user! };
  const question = run.waiting.find(({ on }) => on === 'client');
  const [approval] = run.approvals;
  if (question) {
    const result = await ask(`${oneLine(question.args.question as string, 2_000)} `);
    if (result === undefined) return giveUp('\nNobody answered.');
    return orchestrator.resume(run.id, { ...owner, results: [{ callId: question.callId, result }] });
  }
  if (approval) {
    const { callId, tool, args, preview } = approval;
    const request = `${tool} ${shown(args)} needs a supervisor.${preview ? ` It leaves ${shown(preview)}.` : ''}`;
    if (!process.stdin.isTTY) return giveUp(`${request} It has not run. Run this in a terminal to decide.`);
    const answer = await ask(`${request} Approve? [y/N] `);
    if (answer === undefined) return undefined;
    const decisions = [{ callId, approve: /^y(?:es)?$/i.test(answer.trim()) }];
    return orchestrator.resume(run.id, { user: app.get(StaffService).find('supervisor')!, decisions });
  }
  await sleep(100, undefined, { signal: options.signal });
  return orchestrator.get(run.id, owner);
}

function giveUp(why: string): undefined {
  console.log(why);
}
