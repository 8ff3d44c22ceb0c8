import { styleText } from 'node:util';
import type { Call, CallStatus } from 'nestjs-tool-orchestrator';

const COLOURS = {
  ok: 'green',
  fallback: 'yellow',
  failed: 'red',
  skipped: 'gray',
  unknown: 'magenta',
  awaiting_approval: 'blue',
  waiting: 'blue',
  denied: 'red',
} as const;

/** Text from a model, a tool or a file must not send the terminal commands. */
export function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '');
}

export function oneLine(text: string, most: number): string {
  const chars = Array.from(plain(text).replace(/\s+/g, ' '));
  return chars.length > most ? `${chars.slice(0, most - 1).join('')}…` : chars.join('');
}

export function coloured(status: CallStatus, text: string): string {
  return styleText(COLOURS[status], text);
}

/** A call's result, or else its error. */
export function describeOutcome({ result, error }: Pick<Call, 'result' | 'error'>): string {
  return oneLine(result === undefined ? (error?.message ?? '') : JSON.stringify(result), 240);
}
