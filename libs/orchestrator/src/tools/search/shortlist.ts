import { type Message, textOf } from '../../types/messages.js';
import { digestOf } from '../../util/portable-names.js';
import type { Tool } from '../tool.js';
import type { Search, SearchResult } from './built-ins.js';
import { MOST_TOOLS } from './options.js';
import type { ToolSearch } from './tool-search.js';
import { inParts } from './words.js';

const FOUND_BY_WORDS = 8;
const MOST_SYSTEM_PARTS = 48;
/** This many of the best tools for a part of the system prompt get a vote from it. */
const VOTES = 3;

export const nameOf = ({ forModel }: Tool): string => forModel.function.name;

/** What a shortlist needs of its run's tools. */
export interface Permitted {
  list(): readonly Tool[];
  /** One that the run may use, and that can be called now. */
  findUsable(name: string): Tool | undefined;
  /** A text passes this before it goes to the embedder or the ranker. */
  mask(text: string): string;
}

const digests = new WeakMap<readonly Tool[], string>();

/** Chooses among a run's tools, when they are too many to show. */
export class Shortlist {
  listedTools: ReadonlySet<Tool> = new Set();
  /** The further tools that the latest request's messages describe. */
  described: ReadonlySet<Tool> = new Set();
  private opening?: Promise<string[]>;
  private readonly rankings = new Map<string, Promise<string[]>>();

  constructor(
    private readonly tools: Permitted,
    private readonly search: ToolSearch,
    private readonly forced?: string,
  ) {}

  get mostDescribed(): number {
    return 2 * Math.max(this.search.maxTools, FOUND_BY_WORDS);
  }

  /**
   * The tools to list. They depend only on the conversation's start, and are sorted by name, so that each request
   * begins as the one before and the provider's prompt cache holds.
   */
  async listed(conversation: () => readonly Message[]): Promise<Tool[]> {
    this.opening ??= this.select(conversation()).then((best) => best.map(nameOf).sort());
    const tools = (await this.opening).flatMap((name) => this.tools.findUsable(name) ?? []);
    this.listedTools = new Set(tools);
    return tools;
  }

  /** The best for the first message and the system prompt, best first, each with its prerequisites. */
  async select(messages: readonly Message[], waitsForVectors = false): Promise<Tool[]> {
    const { maxTools } = this.search;
    const first = messages.findIndex(({ role }) => role === 'user');
    const system = messages.slice(0, Math.max(0, first)).map(({ content }) => textOf(content));
    const parts = inParts(system.join('\n'), /\n|(?<=[.。])\s+|(?<=。)/, MOST_SYSTEM_PARTS);
    const [asked = [], ...ofParts] = await Promise.all(
      [textOf(messages[first]?.content), ...parts].map((text) => this.rank(text, waitsForVectors)),
    );
    const votes = new Map<string, number>();
    for (const names of ofParts)
      for (const [place, name] of names.slice(0, VOTES).entries())
        votes.set(name, (votes.get(name) ?? 0) + 1 / (place + 1));
    // A stray word of the system prompt must not cost the message a place.
    const voted = [...votes.keys()]
      .filter((name) => votes.get(name)! >= 1)
      .sort((a, b) => votes.get(b)! - votes.get(a)!);
    const names = [this.forced ?? [], asked.slice(0, Math.ceil(maxTools / 2)), voted, asked].flat();
    return [...this.withPrerequisites(names, Math.min(maxTools, MOST_TOOLS - 1))];
  }

  /** The best few for the last message, and for the reply that it answers, since "Yes, go ahead" says nothing by itself. */
  async forFollowUp(messages: readonly Message[], waitsForVectors = false): Promise<Tool[]> {
    const said = messages.slice(-2).filter(({ role }) => role === 'user' || role === 'assistant');
    const rankings = await Promise.all(
      said.reverse().map(({ content }) => this.rank(textOf(content), waitsForVectors)),
    );
    const count = Math.ceil(this.search.maxTools / 4);
    return [...this.withPrerequisites(rankings.flatMap((names) => names.slice(0, count)))];
  }

  /** Names, best first. A run gets the same answer each time, even if the ranker fails in between. */
  private rank(text: string, waitsForVectors = false): Promise<string[]> {
    if (!this.rankings.has(text)) {
      const permitted = this.tools.list();
      if (!digests.has(permitted)) digests.set(permitted, digestOf(permitted.map(nameOf).join(), 32));
      const query = { text: this.tools.mask(text), limit: this.search.maxTools, allows: this.allows, waitsForVectors };
      this.rankings.set(text, this.search.remembered(query, digests.get(permitted)!));
    }
    return this.rankings.get(text)!;
  }

  /** Each named tool with its prerequisites, if they all fit. The first one always does. */
  withPrerequisites(names: readonly string[], most = Infinity): Set<Tool> {
    const tools = new Set<Tool>();
    for (const name of names) {
      const tool = this.tools.findUsable(name);
      if (!tool || tools.has(tool)) continue;
      const family = new Set([tool]);
      for (const { links } of family)
        for (const link of links) if (!tools.has(link.tool) && this.allows(link.tool)) family.add(link.tool);
      if (tools.size === 0 || tools.size + family.size <= most) for (const member of family) tools.add(member);
    }
    return tools;
  }

  /** Answers `search_tools`. */
  async load({ query, group }: Search): Promise<SearchResult> {
    const named = query?.split(/[\s,]+/).map((name) => this.tools.findUsable(name));
    if (named?.every((tool) => !!tool)) return { loaded: named.slice(0, this.search.maxTools).map(nameOf) };
    const allows = (tool: Tool): boolean => this.allows(tool) && (!group || tool.spec.group === group);
    const found = query && (await this.search.rank({ text: this.tools.mask(query), limit: FOUND_BY_WORDS, allows }));
    if (found && found.tools.length > 0) return { loaded: found.tools.map(nameOf) };
    if (!group) return { loaded: [], note: 'Nothing matches. Try other words or a group, or tell the user.' };

    const members = this.tools.list().filter(allows);
    const unseen = members.filter((tool) => !this.listedTools.has(tool) && !this.described.has(tool));
    const loaded = (unseen.length ? unseen : members).slice(0, this.search.maxTools).map(nameOf);
    return {
      loaded,
      ...(unseen.length > loaded.length && {
        note: `The group has ${members.length} tools. Add a query to find others.`,
      }),
    };
  }

  private readonly allows = (tool: Tool): boolean => this.tools.findUsable(tool.spec.name) === tool;
}
