import type { JSX } from 'preact';
import type { CallModel } from '../model/items.js';
import { countsOf, lookOf, summaryOf, titleOf } from '../model/words.js';
import { select } from '../state/route.js';
import type { Box } from './boxes.js';
import { CELL, NODE, type Place } from './layout.js';

function labelsOf({ items, isGrid }: Box): [string, string] {
  if (!isGrid) return [titleOf(items[0]!), summaryOf(items[0]!)];
  const { tool, isExpanded } = items[0] as CallModel;
  return isExpanded ? [`${tool} × 0`, 'empty list'] : [`${tool} × ${items.length}`, countsOf(items).join(' · ')];
}

export function GraphNode({ box, place, selected }: { box: Box; place: Place; selected?: string }): JSX.Element {
  const { x, y, width, height } = place;
  const first = box.items[0]!;
  const [title, summary] = labelsOf(box);
  const mark = (id: string): string => (id === selected ? 'selected' : '');
  return (
    <g
      class={box.isGrid ? 'node grid' : `node ${first.kind} ${lookOf(first)} ${mark(first.id)}`}
      transform={`translate(${x - width / 2} ${y - height / 2})`}
      onClick={box.isGrid ? undefined : () => select(first.id)}
    >
      <title>{`${title}\n${summary}`}</title>
      <rect width={width} height={height} rx={7} />
      <foreignObject x={10} y={5} width={width - 16} height={NODE.height - 8}>
        <div class="name">{title}</div>
        <div class="name summary">{summary}</div>
      </foreignObject>
      {box.isGrid &&
        box.items.map((item, index) => (
          <rect
            key={item.id}
            class={`cell ${lookOf(item)} ${mark(item.id)}`}
            x={10 + (index % CELL.perRow) * CELL.size}
            y={NODE.height - 2 + Math.floor(index / CELL.perRow) * CELL.size}
            width={CELL.size - 3}
            height={CELL.size - 3}
            rx={2}
            onClick={() => select(item.id)}
          >
            <title>{`${titleOf(item)}: ${summaryOf(item)}`}</title>
          </rect>
        ))}
    </g>
  );
}
