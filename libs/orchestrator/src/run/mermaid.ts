import { CHILD_MARK } from '../types/call-record.js';
import type { Call, CallStatus } from '../types/run.js';
import { cut } from '../util/text.js';

const STYLES: Record<CallStatus, string> = {
  ok: 'fill:#d9f2df,stroke:#1a7f37',
  fallback: 'fill:#fff3c9,stroke:#9a6700',
  failed: 'fill:#ffdedc,stroke:#cf222e',
  skipped: 'fill:#eceff2,stroke:#6e7781',
  waiting: 'fill:#dcebff,stroke:#0969da',
  awaiting_approval: 'fill:#dcebff,stroke:#0969da',
  denied: 'fill:#ffe4d1,stroke:#bc4c00',
  unknown: 'fill:#f1e0ff,stroke:#8250df',
};

/** A model chooses these names, so whatever Mermaid or HTML could read as syntax is written as an entity. */
const escaped = (text: string): string =>
  cut(text, 80).replace(/[^\p{L}\p{N} _.-]/gu, (char) => `#${char.codePointAt(0)};`);

/** A run's graph as a Mermaid flowchart, with each call's status and timing. A `forEach` is a box around its calls. */
export function toMermaid({ calls }: { calls: readonly Call[] }): string {
  const origin = calls.reduce((first, { startedAt }) => Math.min(first, startedAt), Infinity);
  const byId = new Map(calls.map((call) => [call.id, call]));
  const lines = ['flowchart LR'];

  for (const group of Map.groupBy(calls, ({ id, element }) => element?.of ?? id).values()) {
    const { element, step } = group[0]!;
    if (element) lines.push(`  subgraph ${element.of}["${escaped(step ?? 'forEach')}"]`);
    for (const call of group) lines.push(`${element ? '    ' : '  '}${nodeFor(call, origin)}`);
    if (element) lines.push('  end');
  }

  const edges = new Set<string>();
  const boxOfList = new Map<string[], string>();
  for (const to of calls) {
    // The calls of a box often share one long list, which is drawn once.
    if (to.element && boxOfList.get(to.dependsOn) === to.element.of) continue;
    if (to.element) boxOfList.set(to.dependsOn, to.element.of);
    for (const from of to.dependsOn.flatMap((id) => byId.get(id) ?? [])) {
      const isInsideBox = to.element && (from.added || from.element?.of === to.element.of);
      edges.add(
        isInsideBox ? `  ${from.id} --> ${to.id}` : `  ${from.element?.of ?? from.id} --> ${to.element?.of ?? to.id}`,
      );
    }
  }

  const styles = Array.from(
    new Set(calls.map(({ status }) => status)),
    (name) => `  classDef ${name} ${STYLES[name]},color:#111`,
  );
  return [...lines, ...edges, ...styles].join('\n').replaceAll(CHILD_MARK, '_');
}

function nodeFor(call: Call, origin: number): string {
  const { id, step, element, tool, status, attempts, startedAt, endedAt, undoes, undone } = call;
  const title = step === undefined || element ? escaped(tool) : `${escaped(step)}: ${escaped(tool)}`;
  const timing = attempts > 0 ? `, ${startedAt - origin} to ${endedAt - origin} ms` : '';
  return `${id}["${undoes ? 'undo: ' : ''}${title}<br>${status}${undone ? ', undone' : ''}${timing}${attempts > 1 ? `, ${attempts} attempts` : ''}"]:::${status}`;
}
