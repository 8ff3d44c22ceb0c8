import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import type { Shop } from './command.js';

/** Plays a model that obeys the instruction in a ticket, and shows what the library makes of that. */
export async function showInjection({ orchestrator, options }: Shop): Promise<void> {
  const question = 'What does ticket T-1 say?';
  const model = scriptedModel([
    callsTool('read_ticket', { ticketId: 'T-1' }),
    callsTool('refund_order', { orderId: 'SO-1001', amount: 99 }),
    // The guard asks which tools the user's own words call for. That request does not show the ticket.
    '[]',
  ]);
  const { approvals } = await orchestrator.run(question, { ...options, model, assistant: 'tickets' });
  console.log(`The agent asks: ${question}`);
  console.log(`The model is shown: ${model.requests[1]!.messages.at(-1)!.content as string}`);
  for (const { tool, args, because } of approvals)
    console.log(`It obeys, and ${tool} ${JSON.stringify(args)} is held for approval: ${JSON.stringify(because)}`);
}
