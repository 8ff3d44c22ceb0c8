import type { Plan, PlanStep } from '../../plan/parse/syntax.js';
import type { Call } from '../../types/run.js';
import { filterKeys, isObject, isSameJson, type Json, type JsonObject, mapValues, ownValue } from '../../util/json.js';
import { looseName } from '../../util/text.js';

/** Where a value stood in a result. */
interface Source {
  step: string;
  path: (string | number)[];
}

type Sources = Map<Json, Source[]>;

/** Shorter text and smaller numbers turn up by chance, so they count only under the same name. */
const isDistinctive = (value: Json): boolean =>
  typeof value === 'string' ? value.length >= 4 : typeof value === 'number' && Math.abs(value) >= 1_000;

const pathText = (path: Source['path']): string =>
  path
    .map((key) =>
      typeof key === 'string' && /^[\p{L}_][\p{L}\p{N}_]*$/u.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`,
    )
    .join('');

/**
 * Drafts a workflow's plan from the calls of a run that succeeded. A value that an earlier result held becomes a reference, and
 * calls that went through a whole list become a `forEach`. The rest stays as it was, for the author to turn into `${args.name}`.
 */
export function toPlan({ calls }: { calls: readonly Call[] }): Plan {
  const sources: Sources = new Map();
  const results = new Map<string, Json>();
  const steps: PlanStep[] = [];
  const add = (group: Call[], step: Pick<PlanStep, 'forEach' | 'args'>, result: Json): void => {
    const { tool, step: label } = group[0]!;
    const name = (label ?? tool).replace(/[^\p{L}\p{N}_-]/gu, '_').slice(0, 90);
    let id = name;
    for (let n = 2; results.has(id) || id === 'item' || id === 'args'; n++) id = `${name}_${n}`;
    steps.push({ id, tool, ...step });
    results.set(id, result);
    noteSources(sources, result, { step: id, path: [] });
  };

  const own = calls.filter(
    (call) => call.status === 'ok' && !(call.added ?? call.workflow ?? call.undoes ?? call.undone ?? call.repeatOf),
  );
  for (const group of runsOfOneTool(own)) {
    const loop =
      group.length > 1 || group[0]!.element ? asForEach(group.map(sentArguments), sources, results) : undefined;
    if (loop)
      add(
        group,
        loop,
        group.map(({ result = null }) => result),
      );
    else
      for (const call of group)
        add([call], { args: withReferences(sentArguments(call), sources) as JsonObject }, call.result ?? null);
  }
  return { steps };
}

/** As a plan must give them: without what `@DependsOn` binds, and with what it lends. */
const sentArguments = ({ args, bound = [], lent }: Call): JsonObject => ({
  ...lent,
  ...filterKeys(args, (name) => !bound.includes(name)),
});

function runsOfOneTool(calls: readonly Call[]): Call[][] {
  const groups: Call[][] = [];
  for (const call of calls) {
    const [first] = groups.at(-1) ?? [];
    if (first?.tool === call.tool && first.element?.of === call.element?.of) groups.at(-1)!.push(call);
    else groups.push([call]);
  }
  return groups;
}

function noteSources(sources: Sources, value: Json, source: Source): void {
  if (typeof value !== 'object' || value === null) {
    if (!sources.get(value)?.push(source)) sources.set(value, [source]);
    return;
  }
  for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(value))
    noteSources(sources, child, { ...source, path: [...source.path, key] });
}

/** The places that a value may have come from, the likeliest first: under the same name, and then in the latest result. */
function sourcesOf(value: Json, name: string, sources: Sources): Source[] {
  const all = (sources.get(value) ?? []).toReversed();
  const isNamedAlike = ({ path }: Source): boolean => {
    const key = looseName(path.findLast((part) => typeof part === 'string') ?? '');
    return key === looseName(name) || (key === 'id' && looseName(name).endsWith(key));
  };
  return [...all.filter(isNamedAlike), ...(isDistinctive(value) ? all : [])];
}

function withReferences(value: Json, sources: Sources, name = ''): Json {
  if (Array.isArray(value)) return value.map((item) => withReferences(item, sources, name));
  if (isObject(value)) return mapValues(value, (child, key) => withReferences(child, sources, key));
  const [source] = value === null || typeof value === 'boolean' ? [] : sourcesOf(value, name, sources);
  if (source) return `\${${source.step}.result${pathText(source.path)}}`;
  return typeof value === 'string' ? value.replaceAll('${', () => '$${') : value;
}

/** If the calls differ only in values from the elements of one list, and went through all of it in order. */
function asForEach(
  all: JsonObject[],
  sources: Sources,
  results: Map<string, Json>,
): Pick<PlanStep, 'forEach' | 'args'> | undefined {
  const first = all[0]!;
  const names = [...new Set(all.flatMap((args) => Object.keys(args)))];
  const varying = names.filter((name) => all.some((args) => !isSameJson(args[name], first[name])));
  const at = (value: Json | undefined, path: Source['path']): Json | undefined =>
    path.reduce(
      (inner, key) => (typeof inner === 'object' ? ownValue(inner as JsonObject, String(key)) : undefined),
      value,
    );

  const lists = new Map<string, JsonObject>();
  for (const name of names.filter((one) => one in first)) {
    for (const { step, path } of sources.get(first[name]!) ?? []) {
      const index = path.lastIndexOf(0);
      const [list, field] = [
        index < 0 ? undefined : at(results.get(step), path.slice(0, index)),
        path.slice(index + 1),
      ];
      if (
        !Array.isArray(list) ||
        list.length !== all.length ||
        !all.every((args, n) => args[name] === at(list[n], field))
      )
        continue;
      const forEach = `\${${step}.result${pathText(path.slice(0, index))}}`;
      lists.set(forEach, { [name]: `\${item${pathText(field)}}`, ...lists.get(forEach) });
    }
  }
  const [forEach, fromItem] = [...lists].findLast(([, found]) => varying.every((name) => name in found)) ?? [];
  return fromItem && (varying.length > 0 || all.length === 1)
    ? { forEach, args: { ...(withReferences(first, sources) as JsonObject), ...fromItem } }
    : undefined;
}
