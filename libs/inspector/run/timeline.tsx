import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Item } from '../model/items.js';
import { duration, lookOf, summaryOf, titleOf } from '../model/words.js';
import { select } from '../state/route.js';
import type { RunViewProps } from './graph.js';

type Bar = [look: string, from: number, to: number];

function barsOf(item: Item, now: number): Bar[] {
  const { start, end = now } = item;
  if (item.kind === 'turn')
    return [
      ['thinking', start!, end],
      ['streaming', item.firstTokenAt ?? end, end],
    ];
  const { plannedAt, parkedAt, decidedAt, retries } = item;
  return [
    ['queued', plannedAt, parkedAt ?? start ?? end],
    ...(start === undefined && item.end === undefined ? [] : [[lookOf(item), start ?? end, end] as Bar]),
    ...(parkedAt ? [['awaiting_approval', parkedAt, decidedAt ?? end] as Bar] : []),
    ...retries.map(({ at, delayMs }): Bar => ['backoff', at, Math.min(at + delayMs, end)]),
  ];
}

export function Timeline({ run, critical, selected }: RunViewProps): JSX.Element {
  const list = useRef<HTMLDivElement>(null);
  const [follows, setFollows] = useState(true);
  /** Where the list was last put. Any other place is the user's choice. */
  const placed = useRef(0);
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

  // `scrollIntoView` would move the whole page too.
  const shown = at >= 0 || !follows ? at : items.findIndex(({ status }) => status === 'running');
  useEffect(() => {
    const box = list.current!;
    const row = box.children[shown] as HTMLElement | undefined;
    if (row)
      box.scrollTop = Math.min(
        row.offsetTop,
        Math.max(box.scrollTop, row.offsetTop + row.offsetHeight - box.clientHeight),
      );
    placed.current = box.scrollTop;
  }, [at >= 0 ? selected : shown]);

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
    select(next.id);
  }

  return (
    <div class="timeline">
      <div class="row axis">
        <span>Timeline</span>
        <span class="ticks">
          {[0, 0.5, 1].map((part) => (
            <span key={part}>{duration(total * part)}</span>
          ))}
        </span>
      </div>
      <div
        class="rows"
        ref={list}
        role="listbox"
        tabIndex={0}
        aria-label="Model turns and calls"
        aria-activedescendant={at < 0 ? undefined : `row-${selected}`}
        onKeyDown={onKeyDown}
        onScroll={(event) => event.currentTarget.scrollTop !== placed.current && setFollows(false)}
      >
        {items.map((item) => (
          <div
            key={item.id}
            id={`row-${item.id}`}
            role="option"
            aria-selected={item.id === selected}
            class={critical.has(item.id) ? 'row critical' : 'row'}
            onClick={() => select(item.id)}
          >
            <span class="name" title={titleOf(item)}>
              {item.kind === 'call' && item.workflow && '↳ '}
              {titleOf(item)}
            </span>
            <span class="track">
              {barsOf(item, now).map(([look, from, to], index) => (
                <i key={index} class={`bar ${look}`} style={{ left: share(from - start), width: share(to - from) }} />
              ))}
            </span>
            <span class={`outcome name ${lookOf(item)}`}>{summaryOf(item)}</span>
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
          queued: 'queued',
          backoff: 'before a retry',
          awaiting_approval: 'parked',
        }).map(([look, label]) => (
          <span key={look}>
            <i class={`bar ${look}`} /> {label}
          </span>
        ))}
      </p>
    </div>
  );
}
