import { aFunction, type Rule, rule, shape } from '../../util/check-options.js';
import type { ToolSpec } from '../tool.js';

export interface Embedder {
  /** One vector for each text, in order. `signal` aborts if they are no longer waited for. */
  embed(texts: string[], signal: AbortSignal): Promise<number[][]>;
}

export interface EmbedderOptions {
  name: string;
  /** Any server with OpenAI's embeddings API. Default: OpenAI. */
  baseURL?: string;
  apiKey?: string;
  proxy?: string;
  fetch?: (url: any, init?: any) => Promise<Response>;
}

export interface ToolRanker {
  /** Names, best first. `tools` are those that the run may use, and any other name is ignored. */
  rank(request: string, tools: readonly ToolSpec[]): readonly string[] | Promise<readonly string[]>;
}

export interface RoutingOptions {
  /** Past this many, only the best are offered. Default: 20. */
  maxTools?: number;
  embedder?: EmbedderOptions | Embedder;
  /** Replaces the built-in ranking. */
  ranker?: ToolRanker;
}

/** Providers take 128, and two of those are `run_plan` and `search_tools`. A shortlist leaves room for a third. */
export const MOST_TOOLS = 126;

export function routingRule(connection: Record<string, Rule>): Rule {
  return shape({
    maxTools: rule(
      `a whole number from 1 to ${MOST_TOOLS}`,
      (count) => Number.isInteger(count) && count >= 1 && count <= MOST_TOOLS,
    ),
    embedder: (value, place) =>
      typeof (value as Embedder | null)?.embed === 'function' || shape(connection, ['name'])(value, place),
    ranker: (value, place) => aFunction((value as { rank?: unknown } | null)?.rank, `${place}.rank`),
  });
}
