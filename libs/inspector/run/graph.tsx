import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { RunModel } from '../model/run-model.js';
import { boxesOf } from './boxes.js';
import { GraphNode } from './graph-node.js';
import { draw, READABLE_SCALE, scaleToFit } from './layout.js';

const ZOOM_STEP = 1.25;
/** Room for a scroll bar, which would otherwise change the layout that made it appear. */
const BAR = 16;

export interface RunViewProps {
  run: RunModel;
  critical: Set<string>;
  selected?: string;
}

/** The timeline has the same items in a list, for the keyboard and for screen readers. */
export function GraphView({ run, critical, selected }: RunViewProps): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState({ width: 600, height: 300 });
  const [zoom, setZoom] = useState<number | 'fit'>();
  const [follows, setFollows] = useState(true);
  useLayoutEffect(() => {
    const { current } = frame;
    const measure = (): unknown =>
      current!.offsetWidth && setRoom({ width: current!.offsetWidth - BAR, height: current!.offsetHeight - 1 });
    const observer = new ResizeObserver(measure);
    observer.observe(current!);
    return () => observer.disconnect();
  }, []);

  const boxes = useMemo(() => boxesOf(run), [run, run.version]);
  const shape = boxes.map(({ id, items, after }) => `${id} ${items.length} ${after.size}`).join();
  const drawing = useMemo(() => draw(boxes, room), [shape, Math.round(room.width / 50), Math.round(room.height / 100)]);
  const { width, height, places, edges } = drawing;
  const fit = scaleToFit(drawing, room);
  const scale =
    zoom === 'fit' ? fit : (zoom ?? Math.max(fit, Math.min(READABLE_SCALE, Math.max(0.55, room.width / width))));
  const onPath = new Set(boxes.filter(({ items }) => items.some(({ id }) => critical.has(id))).map(({ id }) => id));

  // It depends on the point, and not on the box alone, since a new layout moves a box without changing the scale.
  function useKeptInView(id: string | undefined): void {
    const place = places.get(id ?? '');
    const [left, top] = place ? [place.x * scale - room.width / 2, place.y * scale - room.height / 2] : [];
    useEffect(() => {
      if (place) frame.current!.scrollTo({ left, top });
    }, [id, left, top]);
  }
  const running = follows ? boxes.find(({ items }) => items.some(({ status }) => status === 'running'))?.id : undefined;
  const chosen = boxes.find(({ items }) => items.some(({ id }) => id === selected))?.id;
  useKeptInView(chosen);
  useKeptInView(running);

  return (
    <div class="graph">
      <div
        class="frame"
        ref={frame}
        role="img"
        aria-label="The run's graph"
        onWheel={() => setFollows(false)}
        onTouchMove={() => setFollows(false)}
      >
        <svg viewBox={`0 0 ${width} ${height}`} width={width * scale} height={height * scale}>
          <marker
            id="arrow"
            viewBox="0 0 6 6"
            refX={6}
            refY={3}
            markerWidth={7}
            markerHeight={7}
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0,0 L6,3 L0,6 Z" fill="context-stroke" />
          </marker>
          {edges.map(({ from, to, path }) => (
            <path
              key={`${from} ${to}`}
              d={path}
              class={onPath.has(from) && onPath.has(to) ? 'edge critical' : 'edge'}
            />
          ))}
          {boxes.map((box) => (
            <GraphNode key={box.id} box={box} place={places.get(box.id)!} selected={selected} />
          ))}
        </svg>
      </div>
      <div class="tabs zoom">
        <button aria-label="Zoom out" onClick={() => setZoom(scale / ZOOM_STEP)}>
          −
        </button>
        <button aria-label="Zoom in" onClick={() => setZoom(Math.min(3, scale * ZOOM_STEP))}>
          +
        </button>
        <button aria-pressed={zoom === 'fit'} onClick={() => setZoom(zoom === 'fit' ? undefined : 'fit')}>
          Fit
        </button>
        {run.status === 'running' && (
          <button aria-pressed={follows} onClick={() => setFollows(!follows)}>
            Follow
          </button>
        )}
      </div>
    </div>
  );
}
