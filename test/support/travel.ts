import { ToolError } from 'nestjs-tool-orchestrator';
import { memoryStore } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, write } from './boot.js';

export const user = { id: 'u1' };
export const refuses = () => Promise.reject(new ToolError('Sold out.'));

export const TRIP = {
  name: 'book_trip',
  group: 'trips',
  parameters: fields({ city: 'string' }),
  plan: {
    atomic: true,
    steps: [
      { id: 'flight', tool: 'flight', args: { to: '${args.city}' } },
      { id: 'hotel', tool: 'hotel', args: { to: '${args.city}' } },
      { id: 'pay', tool: 'pay', args: { for: '${flight.result.code}' }, show: [] },
    ],
  },
};

/** `fates` replaces what a tool does, and `options` adds to its definition. `log` has each method that was entered. */
export async function bootTravel({ fates = {}, options = {}, tools = [], log = [], ...more }: any = {}) {
  const tool = (name, extra = {}) =>
    write(
      name,
      (args, call) => (log.push(name), fates[name]?.(args, call) ?? { code: `${name}-${args.to ?? args.code ?? 1}` }),
      {
        ...extra,
        ...options[name],
      },
    );
  const booking = (name) => [
    tool(name, { undo: { tool: `cancel_${name}`, bindings: { code: 'result.code' } } }),
    tool(`cancel_${name}`, { parameters: fields({ code: 'string' }) }),
  ];
  const app = await boot({
    store: memoryStore(),
    workflows: [TRIP],
    tools: [...booking('flight'), ...booking('hotel'), tool('pay'), ...tools],
    ...more,
  });
  const book = (runOptions = {}) =>
    app.orchestrator.runPlan({ steps: [{ tool: 'book_trip', args: { city: 'Xi' } }] }, { user, ...runOptions });
  return { ...app, log, book };
}

export const linesOf = ({ calls }) => calls.map(({ tool, status, undone }) => `${tool} ${undone ? 'undone' : status}`);
