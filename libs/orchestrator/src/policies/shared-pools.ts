import { ConfigurationError } from '../core/errors.js';
import type { Policy } from './options.js';
import { Pool } from './pool.js';

interface NamedPool {
  pool: Pool;
  setting: string;
  /** Tool name to origin. */
  users: Map<string, string>;
}

export interface ToolPools {
  rate?: Pool;
  concurrency?: Pool;
}

/** Gives each tool its pools: its own, or the ones it shares by name. */
export class SharedPools {
  private readonly named = new Map<string, NamedPool>();

  join(tool: string, origin: string, { rateLimit, concurrency }: Policy): ToolPools {
    const poolFor = (kind: string, name: string | undefined, size: number, setting: string): Pool => {
      if (name === undefined) return new Pool(size);
      const id = `${kind} "${name}"`;
      let shared = this.named.get(id);
      if (shared?.setting !== setting) {
        const [other] = shared?.users.values() ?? [];
        if (other) {
          throw new ConfigurationError(
            `The ${id} is ${shared?.setting} in ${other} but ${setting} in ${origin}. Make them equal, or rename one.`,
          );
        }
        this.named.set(id, (shared = { pool: new Pool(size), setting, users: new Map() }));
      }
      shared.users.set(tool, origin);
      return shared.pool;
    };
    return {
      rate:
        rateLimit &&
        poolFor('rate limit', rateLimit.name, rateLimit.calls, `${rateLimit.calls} in ${rateLimit.perMs} ms`),
      concurrency:
        concurrency && poolFor('concurrency pool', concurrency.name, concurrency.limit, `${concurrency.limit}`),
    };
  }

  /** The pool itself stays, since calls may still hold its slots. */
  leave(tool: string): void {
    for (const { users } of this.named.values()) users.delete(tool);
  }
}
