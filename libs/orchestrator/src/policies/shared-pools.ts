import { ConfigurationError } from '../types/errors.js';
import { Pool } from './pool.js';

interface NamedPool {
  pool: Pool;
  setting: string;
  /** Tool name to origin. */
  users: Map<string, string>;
}

/** Gives each tool its pools: its own, or the ones it shares by name. */
export class SharedPools {
  private readonly named = new Map<string, NamedPool>();
  private readonly joined = new Map<string, NamedPool[]>();

  /** The tools that share a name must agree on its limit. */
  join(
    tool: { name: string; origin: string },
    kind: string,
    name: string | undefined,
    size: number,
    perMs?: number,
  ): Pool {
    if (name === undefined) return new Pool(size, perMs);
    const setting = perMs === undefined ? `${size}` : `${size} in ${perMs} ms`;
    const id = `${kind} "${name}"`;
    let shared = this.named.get(id);
    if (shared?.setting !== setting) {
      const [other] = shared?.users.values() ?? [];
      if (other) {
        throw new ConfigurationError(
          `The ${id} is ${shared?.setting} in ${other} but ${setting} in ${tool.origin}. Make them equal, or rename one.`,
        );
      }
      this.named.set(id, (shared = { pool: new Pool(size, perMs), setting, users: new Map() }));
    }
    shared.users.set(tool.name, tool.origin);
    this.joined.set(tool.name, [...(this.joined.get(tool.name) ?? []), shared]);
    return shared.pool;
  }

  /** The pool itself stays, since calls may still hold its slots. */
  leave(tool: string): void {
    for (const { users } of this.joined.get(tool) ?? []) users.delete(tool);
    this.joined.delete(tool);
  }
}
