import { Graph, layout } from '@dagrejs/dagre';
import type { CallModel, Item, RunModel } from './run-model.js';

export const NODE = { width: 176, height: 46 };
export const CELL = { size: 14, perRow: 20 };
const MOST_APART = 6;

/** One item, or many calls of a kind drawn as a grid. */
export interface Box {
  id: string;
  items: Item[];
  isGrid: boolean;
  after: Set<string>;
}

export interface Drawing {
  width: number;
  height: number;
  places: Map<string, { x: number; y: number; width: number; height: number }>;
  edges: { from: string; to: string; path: string }[];
}

export function boxesOf(run: RunModel): Box[] {
  const kindOf = (call: CallModel): string => call.element?.of ?? `${call.turn} ${call.tool} ${call.dependsOn.join()}`;
  const kinds = Map.groupBy(run.calls, kindOf);
  const boxOf = (id: string): string => {
    const item = run.items.get(id);
    return item?.kind === 'call' &&
      (item.element || (kinds.get(kindOf(item))?.length ?? 0) > MOST_APART) &&
      !item.isExpanded
      ? kindOf(item)
      : id;
  };

  const boxes = new Map<string, Box>();
  for (const item of run.items.values()) {
    const id = boxOf(item.id);
    const isExpanded = item.kind === 'call' && !!item.isExpanded;
    const box = boxes.get(id) ?? { id, items: [], isGrid: id !== item.id || isExpanded, after: new Set<string>() };
    boxes.set(id, box);
    if (!isExpanded || !kinds.has(id)) box.items.push(item);
    for (const other of item.kind === 'call' ? item.dependsOn : [])
      if (boxOf(other) !== id) box.after.add(boxOf(other));
  }
  for (const box of boxes.values()) {
    const { kind, turn } = box.items[0]!;
    if (kind === 'call' && boxes.has(`turn${turn}`)) box.after.add(`turn${turn}`);
    boxes.get(`turn${turn + 1}`)?.after.add(box.id);
  }
  return [...boxes.values()];
}

/** Leaves out an edge that a longer way implies. */
function directEdges(boxes: Box[]): [string, string][] {
  const byId = new Map(boxes.map((box) => [box.id, box]));
  return boxes.flatMap(({ id, after }) => {
    const implied = new Set([...after].flatMap((other) => [...(byId.get(other)?.after ?? [])]));
    for (const other of implied) for (const earlier of byId.get(other)?.after ?? []) implied.add(earlier);
    return [...after]
      .filter((other) => !implied.has(other) && byId.has(other))
      .map((other): [string, string] => [other, id]);
  });
}

export function draw(boxes: Box[]): Drawing {
  const graph = new Graph()
    .setGraph({ rankdir: 'LR', nodesep: 14, ranksep: 36, marginx: 12, marginy: 12 })
    .setDefaultEdgeLabel(() => ({}));
  for (const { id, items, isGrid } of boxes) {
    const rows = isGrid ? Math.ceil(items.length / CELL.perRow) : 0;
    const width = Math.max(NODE.width, Math.min(items.length, CELL.perRow) * CELL.size + 20);
    graph.setNode(id, { width, height: NODE.height + rows * CELL.size + (rows ? 4 : 0) });
  }
  const links = directEdges(boxes);
  for (const [from, to] of links) graph.setEdge(from, to);
  layout(graph);

  const places: Drawing['places'] = new Map();
  for (const { id } of boxes) {
    const { x, y, width, height } = graph.node(id);
    places.set(id, { x: x - width / 2, y: y - height / 2, width, height });
  }
  const edges = links.map(([from, to]) => {
    const [a, b] = [graph.node(from), graph.node(to)];
    const points: { x: number; y: number }[] = [
      { x: a.x + a.width / 2, y: a.y },
      ...graph.edge(from, to).points.slice(2, -2),
      { x: b.x - b.width / 2, y: b.y },
    ];
    const curves = points.slice(1).map(({ x, y }, index) => {
      const middle = (points[index]!.x + x) / 2;
      return `C${middle},${points[index]!.y} ${middle},${y} ${x},${y}`;
    });
    return { from, to, path: `M${points[0]!.x},${points[0]!.y} ${curves.join(' ')}` };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, places, edges };
}
