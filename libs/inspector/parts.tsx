import type { JSX } from 'preact';
import type { Item, RunModel } from './run-model.js';

export interface RunViewProps {
  run: RunModel;
  critical: Set<string>;
  selected?: string;
  onSelect: (id: string) => void;
}

const MOST_SHOWN_CHARS = 50_000;

export const inWords = (status: string): string => status.replaceAll('_', ' ');
export const duration = (ms: number): string =>
  ms < 1_000
    ? `${Math.round(ms)} ms`
    : ms < 120_000
      ? `${(ms / 1_000).toFixed(1)} s`
      : `${Math.round(ms / 60_000)} min`;

export function summaryOf(item: Item): string {
  const { status, start, end } = item;
  const tries = item.kind === 'call' && (item.attempts ?? 0) > 1 ? ` · ${item.attempts} tries` : '';
  return `${inWords(status)}${start !== undefined && end !== undefined ? ` · ${duration(end - start)}` : ''}${tries}`;
}

export function Badge({ status }: { status: string }): JSX.Element {
  return <span class={`badge ${status}`}>{inWords(status)}</span>;
}

export function Value({ title, value }: { title: string; value: unknown }): JSX.Element | null {
  if (value === undefined || value === '') return null;
  const text = typeof value === 'string' ? value : JSON.stringify(value, null, 2);
  const rest = text.length - MOST_SHOWN_CHARS;
  return (
    <section class="value">
      <h3>{title}</h3>
      <pre tabIndex={0}>{rest > 0 ? `${text.slice(0, MOST_SHOWN_CHARS)}\n… and ${rest} more characters` : text}</pre>
    </section>
  );
}
