import { predecessorsIn } from '../model/critical-path.js';
import type { CallModel, Item } from '../model/items.js';
import type { RunModel } from '../model/run-model.js';

const MOST_APART = 6;

/** One item, or many calls of a kind drawn as a grid. */
export interface Box {
  id: string;
  items: Item[];
  isGrid: boolean;
  after: Set<string>;
}

export function boxesOf(run: RunModel): Box[] {
  const predecessorsOf = predecessorsIn(run);
  const kindOf = (call: CallModel): string =>
    call.element?.of ?? `${call.turn} ${call.tool} ${call.workflow} ${call.undoes} ${call.dependsOn.join()}`;
  const kinds = Map.groupBy(run.calls, kindOf);
  const boxOf = (id: string): string => {
    const call = run.callOf(id);
    const isInGrid = call && !call.isExpanded && (call.element || kinds.get(kindOf(call))!.length > MOST_APART);
    return isInGrid ? kindOf(call) : id;
  };

  const boxes = new Map<string, Box>();
  for (const item of run.items.values()) {
    const id = boxOf(item.id);
    const isExpanded = item.kind === 'call' && !!item.isExpanded;
    const box = boxes.get(id) ?? { id, items: [], isGrid: id !== item.id || isExpanded, after: new Set<string>() };
    boxes.set(id, box);
    if (!isExpanded || !kinds.has(id)) box.items.push(item);
    for (const other of item.kind === 'call' ? predecessorsOf(item) : [])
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
export function directEdges(boxes: Box[]): [string, string][] {
  const byId = new Map(boxes.map((box) => [box.id, box]));
  return boxes.flatMap(({ id, after }) => {
    const implied = new Set(after.size < 2 ? [] : [...after].flatMap((other) => [...(byId.get(other)?.after ?? [])]));
    for (const other of implied) for (const earlier of byId.get(other)?.after ?? []) implied.add(earlier);
    return [...after]
      .filter((other) => !implied.has(other) && byId.has(other))
      .map((other): [string, string] => [other, id]);
  });
}
