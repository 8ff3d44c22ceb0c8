import { Graph, layout } from '@dagrejs/dagre';
import { type Box, directEdges } from './boxes.js';

export const NODE = { width: 180, height: 46 };
export const CELL = { size: 14, perRow: 20 };
/** Below this scale the labels cannot be read. */
export const READABLE_SCALE = 0.75;
const GAP = { along: 28, across: 14 };
const MARGIN = 12;

export interface Size {
  width: number;
  height: number;
}
type Point = { x: number; y: number };
type Link = [from: string, to: string];
/** By its centre. */
export type Place = Point & Size;

export interface Drawing extends Size {
  places: Map<string, Place>;
  edges: { from: string; to: string; path: string }[];
}

export const scaleToFit = (drawing: Size, room: Size): number =>
  Math.min(1, room.width / drawing.width, room.height / drawing.height);

/** Left to right if that can be read in this room, and otherwise the way that comes closest. */
export function draw(boxes: Box[], room: Size): Drawing {
  const links = directEdges(boxes);
  const isChain =
    links.length === boxes.length - 1 &&
    links.every(([from, to], at) => from === boxes[at]!.id && to === boxes[at + 1]!.id);
  if (isChain) return inRows(boxes, links, room);
  const across = inLayers(boxes, links, false);
  if (scaleToFit(across, room) >= READABLE_SCALE) return across;
  const down = inLayers(boxes, links, true);
  return down.width < across.width ? down : across;
}

function sizeOf({ items, isGrid }: Box): Size {
  const rows = isGrid ? Math.ceil(items.length / CELL.perRow) : 0;
  const width = Math.max(NODE.width, Math.min(items.length, CELL.perRow) * CELL.size + 20);
  return { width, height: NODE.height + rows * CELL.size + (rows ? 4 : 0) };
}

/** A chain winds from row to row, where one line would be many screens wide. */
function inRows(boxes: Box[], links: Link[], room: Size): Drawing {
  const sizes = boxes.map(sizeOf);
  const pitch = Math.max(...sizes.map(({ width }) => width)) + GAP.along;
  const columns = Math.min(
    boxes.length,
    Math.max(1, Math.floor((room.width / READABLE_SCALE - 2 * MARGIN + GAP.along) / pitch)),
  );
  const places: Drawing['places'] = new Map();
  let top = MARGIN;
  for (let first = 0; first < boxes.length; first += columns) {
    const row = sizes.slice(first, first + columns);
    const height = Math.max(...row.map((size) => size.height));
    for (const [at, size] of row.entries()) {
      const column = (first / columns) % 2 ? columns - 1 - at : at;
      places.set(boxes[first + at]!.id, {
        ...size,
        x: MARGIN + column * pitch + (pitch - GAP.along) / 2,
        y: top + height / 2,
      });
    }
    top += height + GAP.along;
  }
  const edges = links.map(([from, to]) => {
    const [a, b] = [places.get(from)!, places.get(to)!];
    return { from, to, path: pathOf(a, [], b, a.y !== b.y) };
  });
  return { width: columns * pitch - GAP.along + 2 * MARGIN, height: top - GAP.along + MARGIN, places, edges };
}

function inLayers(boxes: Box[], links: Link[], isDown: boolean): Drawing {
  const graph = new Graph()
    .setGraph({
      rankdir: isDown ? 'TB' : 'LR',
      nodesep: GAP.across,
      ranksep: GAP.along + 6,
      marginx: MARGIN,
      marginy: MARGIN,
    })
    .setDefaultEdgeLabel(() => ({}));
  for (const box of boxes) graph.setNode(box.id, sizeOf(box));
  for (const [from, to] of links) graph.setEdge(from, to);
  layout(graph);
  const places = new Map(boxes.map(({ id }): [string, Place] => [id, graph.node(id)]));
  const edges = links.map(([from, to]) => {
    return {
      from,
      to,
      path: pathOf(places.get(from)!, graph.edge(from, to).points.slice(2, -2), places.get(to)!, isDown),
    };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, places, edges };
}

/** From the side of one box to the side of another. */
function pathOf(from: Place, between: Point[], to: Place, isDown: boolean): string {
  const side = ({ x, y, width, height }: Place, other: Point): Point =>
    isDown ? { x, y: y + (Math.sign(other.y - y) * height) / 2 } : { x: x + (Math.sign(other.x - x) * width) / 2, y };
  const points = [side(from, to), ...between, side(to, from)];
  const curves = points.slice(1).map(({ x, y }, index) => {
    const last = points[index]!;
    const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
    return isDown ? `C${last.x},${midY} ${x},${midY} ${x},${y}` : `C${midX},${last.y} ${midX},${y} ${x},${y}`;
  });
  return `M${points[0]!.x},${points[0]!.y} ${curves.join(' ')}`;
}
