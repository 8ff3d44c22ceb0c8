import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { type Box, boxesOf, CELL, draw, NODE } from './layout.js';
import { inWords, type RunViewProps, summaryOf } from './parts.js';
import { type CallModel, titleOf } from './run-model.js';

/** Below this scale the labels cannot be read, so the graph scrolls. */
const LEAST_SCALE = 0.72;

function labelsOf({ items, isGrid }: Box): [string, string] {
  if (!isGrid) return [titleOf(items[0]!), summaryOf(items[0]!)];
  const { tool, isExpanded } = items[0] as CallModel;
  const counts = Array.from(
    Map.groupBy(items, ({ status }) => status),
    ([status, all]) => `${all.length} ${inWords(status)}`,
  );
  return isExpanded ? [`${tool} × 0`, 'empty list'] : [`${tool} × ${items.length}`, counts.join(' · ')];
}

/** The timeline below has the same items in a list, for the keyboard and for screen readers. */
export function GraphView({ run, critical, selected, onSelect }: RunViewProps): JSX.Element {
  const boxes = boxesOf(run);
  const shape = boxes.map(({ id, items, after }) => `${id} ${items.length} ${after.size}`).join();
  const { width, height, places, edges } = useMemo(() => draw(boxes), [run, shape]);
  const onPath = new Set(boxes.filter(({ items }) => items.some(({ id }) => critical.has(id))).map(({ id }) => id));
  if (boxes.length === 0) return <div class="graph" />;

  return (
    <div class="graph" tabIndex={0} role="img" aria-label="The run's graph">
      <svg viewBox={`0 0 ${width} ${height}`} style={{ minWidth: `${width * LEAST_SCALE}px`, maxWidth: `${width}px` }}>
        {edges.map(({ from, to, path }) => (
          <path key={`${from} ${to}`} d={path} class={onPath.has(from) && onPath.has(to) ? 'edge critical' : 'edge'} />
        ))}
        {boxes.map((box) => {
          const place = places.get(box.id)!;
          const first = box.items[0]!;
          const [title, summary] = labelsOf(box);
          const look = box.isGrid ? 'grid' : `${first.kind} ${first.status} ${first.id === selected ? 'selected' : ''}`;
          return (
            <g
              key={box.id}
              class={`node ${look}`}
              transform={`translate(${place.x} ${place.y})`}
              onClick={box.isGrid ? undefined : () => onSelect(first.id)}
            >
              <title>{`${title}\n${summary}`}</title>
              <rect width={place.width} height={place.height} rx={7} />
              <svg x={10} width={place.width - 18} height={NODE.height}>
                <text y={19}>{title}</text>
                <text y={36} class="summary">
                  {summary}
                </text>
              </svg>
              {box.isGrid &&
                box.items.map((item, index) => (
                  <rect
                    key={item.id}
                    class={`cell ${item.status} ${item.id === selected ? 'selected' : ''}`}
                    x={10 + (index % CELL.perRow) * CELL.size}
                    y={NODE.height - 2 + Math.floor(index / CELL.perRow) * CELL.size}
                    width={CELL.size - 3}
                    height={CELL.size - 3}
                    rx={2}
                    onClick={() => onSelect(item.id)}
                  >
                    <title>{`${titleOf(item)}: ${summaryOf(item)}`}</title>
                  </rect>
                ))}
            </g>
          );
        })}
      </svg>
    </div>
  );
}
