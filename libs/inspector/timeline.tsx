import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { duration, type RunViewProps, summaryOf } from './parts.js';
import { type Item, titleOf } from './run-model.js';

type Bar = [look: string, from: number, to: number];

function barsOf(item: Item, now: number): Bar[] {
  const { status, start, end = now } = item;
  if (item.kind === 'turn')
    return [
      ['thinking', start!, end],
      ['streaming', item.firstTokenAt ?? end, end],
    ];
  const { plannedAt, parkedAt, decidedAt, retries } = item;
  return [
    ['queued', plannedAt, parkedAt ?? start ?? end],
    ...(parkedAt ? [['awaiting_approval', parkedAt, decidedAt ?? end] as Bar] : []),
    ...(start === undefined && item.end === undefined ? [] : [[status, start ?? end, end] as Bar]),
    ...retries.map(({ at, delayMs }): Bar => ['backoff', at, Math.min(at + delayMs, end)]),
  ];
}

export function Timeline({ run, critical, selected, onSelect }: RunViewProps): JSX.Element {
  const list = useRef<HTMLDivElement>(null);
  const { start, now } = run;
  const total = Math.max(1, now - start);
  const share = (ms: number): string => `${(100 * Math.max(0, ms)) / total}%`;
  const items = [...run.turns, ...run.calls].sort(
    (a, b) =>
      a.turn - b.turn ||
      Number(a.kind === 'call') - Number(b.kind === 'call') ||
      (a.start ?? a.end ?? now) - (b.start ?? b.end ?? now),
  );
  const at = items.findIndex(({ id }) => id === selected);

  useEffect(() => {
    list.current?.querySelector('[aria-selected=true]')?.scrollIntoView({ block: 'nearest' });
  }, [selected]);

  function onKeyDown(event: KeyboardEvent): void {
    const moves: Record<string, number> = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + 10,
      PageUp: at - 10,
      Home: 0,
      End: Infinity,
    };
    const next = items[Math.max(0, Math.min(items.length - 1, moves[event.key] ?? NaN))];
    if (!next) return;
    event.preventDefault();
    onSelect(next.id);
  }

  return (
    <div class="timeline">
      <div class="row axis">
        <span>Timeline</span>
        <span class="ticks">
          {[0, 0.25, 0.5, 0.75, 1].map((part) => (
            <span key={part}>{duration(total * part)}</span>
          ))}
        </span>
        <span />
      </div>
      <div
        class="rows"
        ref={list}
        role="listbox"
        tabIndex={0}
        aria-label="Model turns and calls"
        aria-activedescendant={at < 0 ? undefined : `row-${selected}`}
        onKeyDown={onKeyDown}
      >
        {items.map((item) => (
          <div
            key={item.id}
            id={`row-${item.id}`}
            role="option"
            aria-selected={item.id === selected}
            class={critical.has(item.id) ? 'row critical' : 'row'}
            onClick={() => onSelect(item.id)}
          >
            <span class="name" title={titleOf(item)}>
              {titleOf(item)}
            </span>
            <span class="track">
              {barsOf(item, now).map(([look, from, to], index) => (
                <i key={index} class={`bar ${look}`} style={{ left: share(from - start), width: share(to - from) }} />
              ))}
            </span>
            <span class={`outcome ${item.status}`}>{summaryOf(item)}</span>
          </div>
        ))}
      </div>
      <p class="legend">
        <span>
          <b>◆</b> critical path
        </span>
        {Object.entries({
          thinking: 'model',
          streaming: 'streaming',
          queued: 'waiting',
          backoff: 'before a retry',
          awaiting_approval: 'approval',
        }).map(([look, label]) => (
          <span key={look}>
            <i class={`bar ${look}`} /> {label}
          </span>
        ))}
      </p>
    </div>
  );
}
