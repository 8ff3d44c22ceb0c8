import { Injectable } from '@nestjs/common';
import { breakerStateOf } from '../policies/breaker.js';
import { permits, type ToolPermissions } from '../tools/permissions.js';
import { ToolRegistry } from '../tools/registry.js';

/** A health indicator in the form that Terminus takes, with no dependency on it. */
@Injectable()
export class ToolHealthIndicator {
  constructor(private readonly registry: ToolRegistry) {}

  /**
   * `down` while a breaker of the chosen tools (default: all) is open. Those for one user or one `key` do not count.
   */
  check<Key extends string>(
    key: Key,
    chosen: ToolPermissions = {},
  ): Record<Key, { status: 'up' | 'down'; open: string[]; halfOpen: string[] }> {
    const states = Map.groupBy(this.registry.all().filter(permits(chosen)), breakerStateOf);
    const [open = [], halfOpen = []] = [states.get('open'), states.get('half_open')].map((tools) =>
      tools?.map(({ spec }) => spec.name),
    );
    return { [key]: { status: open.length ? 'down' : 'up', open, halfOpen } } as ReturnType<typeof this.check<Key>>;
  }
}
