import { dereference } from '../../schema/inspect.js';
import type { ToolFinder } from '../../tools/toolset.js';
import { type CallRecords, isUndone, withChildren } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { listOf, looseName, quote } from '../../util/text.js';
import type { Author, CallNames } from '../parse/references.js';
import type { Step } from '../step.js';

/** A call that the model or the plan's author wrote, and can name. */
export interface Entry {
  id: string;
  turn: number;
  tool: string;
  label?: string;
  providerCallId?: string;
  /** Its place among the calls of this turn. */
  position?: number;
  /** The N of its `tool_N`. */
  nth?: number;
  forEach?: boolean;
  /** Steps of one plan see only those before them. Native calls, which have no plan, see the whole reply. */
  plan?: object;
}

const fail = (message: string): CallFailure => new CallFailure('invalid_reference', message);

function pushTo(map: Map<string, Entry[]>, key: string | undefined, entry: Entry): void {
  if (key === undefined) return;
  const entries = map.get(key);
  if (entries?.[0]?.turn === entry.turn) entries.push(entry);
  else map.set(key, [entry]);
}

/** Finds calls by the names that references use. Of the earlier turns, a name keeps only the latest that has it. */
class Index {
  readonly byId = new Map<string, Entry[]>();
  readonly byLabel = new Map<string, Entry[]>();
  readonly byTool = new Map<string, Entry[]>();
  /** The steps of workflows, which only a `@DependsOn` can find. */
  readonly stepsByTool = new Map<string, Entry[]>();

  add(entry: Entry): void {
    pushTo(this.byId, entry.id, entry);
    if (entry.providerCallId !== entry.id) pushTo(this.byId, entry.providerCallId, entry);
    pushTo(this.byLabel, entry.label, entry);
    pushTo(this.byTool, entry.tool, entry);
  }
}

export interface DirectoryContext {
  turn: number;
  toolset: ToolFinder;
  history: CallRecords;
  author: Author;
}

/** The calls that a reply can refer to: its own and those of earlier turns. Added calls are not among them. */
export class Directory {
  private readonly current = new Index();
  private readonly entries: Entry[] = [];
  private readonly byNth = new Map<number | undefined, Entry[]>();
  private readonly stepOf = new Map<Entry, Step>();
  private earlierIndex?: Index;
  private byReturnedField?: Map<string, { entry: Entry; field: string }[]>;

  constructor(private readonly context: DirectoryContext) {}

  add(step: Step, place: Pick<Entry, 'plan' | 'nth' | 'forEach'>): Entry {
    const { id, toolName: tool, label, providerCallId } = step;
    const entry = { id, turn: this.context.turn, tool, label, providerCallId, position: this.entries.length, ...place };
    if (place.nth) this.byNth.set(place.nth, [entry]);
    this.entries.push(entry);
    this.stepOf.set(entry, step);
    this.current.add(entry);
    return entry;
  }

  entryOf(id: string): Entry | undefined {
    return (this.current.byId.get(id) ?? this.earlier.byId.get(id))?.[0];
  }

  namesFor(from: Entry): CallNames {
    return {
      author: this.context.author,
      isTool: (name) => this.context.toolset.find(name) !== undefined,
      item: from.plan && (from.forEach ? 'bound' : 'unbound'),
      has: (name) => this.candidates(name, from).length > 0,
      isForEach: (name) => this.candidates(name, from).some(({ forEach }) => forEach),
      resolve: (name) => {
        const found = this.candidates(name, from);
        const [first] = found;
        if (!first) throw fail(`no call is named ${quote(name)}. ${this.describeChoices(from)}`);
        if (found.length > 1) {
          throw fail(`${quote(name)} has several calls. Name one of them: ${listOf(found.map(handleOf))}`);
        }
        if (from.plan && !sees(from, first)) {
          throw fail(`a step can use only the steps before it. Move ${quote(name)} before ${quote(handleOf(from))}`);
        }
        return first.id;
      },
    };
  }

  /** This reply's calls of a tool that `from` can see, up to `most` of them. */
  callsInReply(tool: string, from: Entry, most = Infinity): Entry[] {
    return visible(this.current.byTool.get(tool), from, most);
  }

  callsInLatestTurn(tool: string): Entry[] {
    const { byTool, stepsByTool } = this.earlier;
    const calls = [byTool, stepsByTool].flatMap((index) => index.get(tool) ?? []);
    const latest = Math.max(calls[0]?.turn ?? 0, calls.at(-1)?.turn ?? 0);
    return calls.filter(({ turn }) => turn === latest);
  }

  /** The one other call of this reply that is declared to return a field of this name. */
  onlySourceOf(parameter: string, from: Entry): { entry: Entry; field: string } | undefined {
    this.byReturnedField ??= this.indexReturnedFields();
    const sources = this.byReturnedField.get(looseName(parameter)) ?? [];
    const found = firstFew(sources, ({ entry }) => entry, from, 2);
    return found.length === 1 ? found[0] : undefined;
  }

  private get earlier(): Index {
    if (this.earlierIndex) return this.earlierIndex;
    const index = new Index();
    for (const call of this.context.history.values()) {
      const { id, turn, tool, step: label, providerCallId, forEach } = call;
      if (turn >= this.context.turn) break;
      // A workflow gives away only what its steps show.
      if (call.workflow) {
        if (!call.added && !call.element && !call.undoes && !withChildren([call]).some(isUndone))
          pushTo(index.stepsByTool, tool, { id, turn, tool, forEach });
        continue;
      }
      if (!call.added && !call.element) index.add({ id, turn, tool, label, providerCallId, forEach });
      else pushTo(index.byId, id, { id, turn, tool });
    }
    return (this.earlierIndex = index);
  }

  private candidates(name: string, from: Entry): Entry[] {
    const labelled = this.current.byLabel.get(name) ?? [];
    const inOwnPlan = labelled.filter((entry) => entry.plan === from.plan);
    const position = /^tool_([1-9]\d*)$/.exec(name)?.[1];
    const lookups = [
      () => (inOwnPlan.length ? inOwnPlan : labelled).filter((entry) => entry !== from),
      () => this.earlier.byLabel.get(name),
      () => this.current.byId.get(name),
      () => this.earlier.byId.get(name),
      () => this.byNth.get(Number(position)),
      () => this.callsInReply(this.realToolName(name), from, 41),
      () => this.earlier.byTool.get(this.realToolName(name)),
      // These are wrong, and are found only so that the error can say why.
      () => labelled,
      () =>
        this.current.byTool
          .get(name)
          ?.slice(-1)
          .filter((entry) => entry !== from),
    ];
    for (const lookup of lookups) {
      const found = lookup();
      if (found?.length) return found;
    }
    return [];
  }

  private realToolName(name: string): string {
    return this.context.toolset.find(name)?.spec.name ?? name;
  }

  private describeChoices(from: Entry): string {
    const inReply = visible(this.entries, from, 41).map((entry) => entry.label ?? `${handleOf(entry)} (${entry.tool})`);
    const earlier = listOf(concat(this.earlier.byLabel.keys(), this.earlier.byTool.keys()));
    return `You can use: ${listOf(inReply)}${earlier === 'none' ? '' : `; from earlier turns: ${earlier}`}`;
  }

  private indexReturnedFields(): Map<string, { entry: Entry; field: string }[]> {
    const index = new Map<string, { entry: Entry; field: string }[]>();
    for (const [entry, { tool }] of this.stepOf) {
      const returns = entry.forEach ? undefined : tool?.spec.returns;
      for (const field of Object.keys((returns && dereference(returns, returns).properties) ?? {})) {
        const key = looseName(field);
        if (!index.get(key)?.push({ entry, field })) index.set(key, [{ entry, field }]);
      }
    }
    return index;
  }
}

export function handleOf({ label, nth, id }: Entry): string {
  return label ?? (nth === undefined ? id : `tool_${nth}`);
}

function sees(from: Entry, other: Entry): boolean {
  if (other === from) return false;
  return !from.plan || other.position === undefined || other.position < from.position!;
}

function visible(entries: Entry[] = [], from: Entry, most: number): Entry[] {
  return firstFew(entries, (entry) => entry, from, most);
}

/** Items are in reply order, so this reads no further than it must. */
function firstFew<T>(items: T[], entryOf: (item: T) => Entry, from: Entry, most: number): T[] {
  const found: T[] = [];
  for (const item of items) {
    if (sees(from, entryOf(item))) found.push(item);
    else if (from.plan) break;
    if (found.length === most) break;
  }
  return found;
}

function* concat<T>(...lists: Iterable<T>[]): Iterable<T> {
  for (const list of lists) yield* list;
}
