import type { Call, RunEvent } from 'nestjs-tool-orchestrator';
import stringWidth from 'string-width';
import { coloured, oneLine } from './terminal.js';

type Retry = Extract<RunEvent, { type: 'retrying' }>;

const COLUMNS = 36;
const pad = (text: string, width: number): string => text + ' '.repeat(Math.max(0, width - stringWidth(text)));

export function labelOf({ step, element, tool, undoes }: Call): string {
  if (undoes) return oneLine(`undo: ${tool}`, 40);
  return oneLine(step === undefined ? tool : `${step}${element ? `[${element.index}]` : ''}: ${tool}`, 40);
}

/** One row a call, on a shared time axis. */
export function drawTimeline(calls: readonly Call[], retries: readonly Retry[]): string {
  if (calls.length === 0) return 'The plan made no call.';
  const start = Math.min(...calls.map(({ startedAt }) => startedAt));
  const totalMs = Math.max(1, ...calls.map(({ endedAt }) => endedAt - start));
  const column = (at: number): number => Math.min(COLUMNS - 1, Math.floor(((at - start) / totalMs) * COLUMNS));
  const labelWidth = Math.max(...calls.map((call) => stringWidth(labelOf(call))));

  const workflows = new Set(calls.map(({ workflow }) => workflow));
  const rows = calls.map((call) => {
    const { status, attempts, startedAt, endedAt, undoes, undone } = call;
    const cells = Array<string>(COLUMNS).fill(' ');
    const first = column(startedAt);
    cells.fill(
      workflows.has(call.id) ? '─' : !attempts ? '·' : undoes ? '◀' : '█',
      first,
      Math.max(first + 1, column(endedAt)),
    );
    for (const { at, delayMs } of retries.filter(({ id }) => id === call.id)) {
      cells.fill('░', column(at), Math.max(column(at) + 1, column(Math.min(at + delayMs, endedAt))));
    }
    const note = `${status}${undone ? ', undone' : ''}${attempts > 1 ? `, ${attempts} attempts` : ''}`;
    return `${pad(labelOf(call), labelWidth)} │${coloured(status, cells.join(''))}│ ${coloured(status, note)}`;
  });

  const made = calls.filter(({ id }) => !workflows.has(id));
  const serialMs = made.reduce((sum, { startedAt, endedAt }) => sum + endedAt - startedAt, 0);
  return [
    `${pad('', labelWidth)} 0${`${totalMs} ms`.padStart(COLUMNS + 1)}`,
    ...rows,
    '',
    `█ running  ░ waiting to retry  · not run${made.length < calls.length ? '  ◀ undoing  ─ a workflow' : ''}`,
    `${made.length} calls in ${totalMs} ms. One after another, they would take ${serialMs} ms.`,
  ].join('\n');
}
