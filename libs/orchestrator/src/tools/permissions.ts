import { aListOf, aString } from '../util/check-options.js';
import { logFailure } from '../util/log.js';
import type { Tool } from './tool.js';

export interface ToolPermissions {
  /** With `groups`, the only tools that may be used. Without either key, all may. A key that is `undefined` permits nothing. */
  tools?: readonly string[];
  groups?: readonly string[];
}

export const PERMISSION_RULES = { tools: aListOf(aString), groups: aListOf(aString) };

/**
 * What some options permit, in a form that JSON keeps: one entry, or none if they set no limit.
 * `groups: GROUPS[role]` is `undefined` for a role that nobody thought of, and that must not mean every tool.
 */
export function permissionsOf(options: ToolPermissions): Required<ToolPermissions>[] {
  return 'tools' in options || 'groups' in options
    ? [{ tools: [...(options.tools ?? [])], groups: [...(options.groups ?? [])] }]
    : [];
}

/** Whether a tool is allowed by every one of these. */
export function permits(...all: ToolPermissions[]): (tool: Tool) => boolean {
  const limits = all
    .flatMap(permissionsOf)
    .map(({ tools, groups }) => ({ tools: new Set(tools), groups: new Set<string | undefined>(groups) }));
  if (limits.length === 0) return everyTool;
  return ({ spec }) => limits.every(({ tools, groups }) => tools.has(spec.name) || groups.has(spec.group));
}

export const everyTool = (): boolean => true;

/** A function that throws, or that answers with a promise, has not said yes. */
export function isAvailable({ available, spec }: Tool, user: unknown): boolean {
  try {
    const answer: unknown = available!(user);
    if (!(answer instanceof Promise)) return Boolean(answer);
    answer.catch(() => undefined);
    throw new Error('It must not be async. Put a check that needs I/O in a guard.');
  } catch (error) {
    // `({ role }) => …` throws for a run without a user, and means no.
    if (user) logFailure(`"available" of ${spec.origin} failed`, error);
    return false;
  }
}
