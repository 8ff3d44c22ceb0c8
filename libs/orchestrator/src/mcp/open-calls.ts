import type { AnyUser } from '../core/run.js';
import { ownerKey } from '../durable/owner.js';

/**
 * The calls that clients are waiting for. One that times out says so in a request of its own, and keeps the first open.
 * Without sessions, two clients of a user may have the same id, so that cancels nothing: the call only counts as unanswered.
 */
export class OpenCalls {
  private readonly calls = new Map<string, Set<{ isAbandoned: boolean }>>();

  /** `serve` is given a function that tells whether the client has given the call up. */
  async during(
    user: AnyUser | undefined,
    message: any,
    serve: (isAbandoned: () => boolean) => Promise<void>,
  ): Promise<void> {
    const keyOf = (id: unknown): string => JSON.stringify([ownerKey(user), typeof id === 'object' || id]);
    if (message?.method === 'notifications/cancelled')
      for (const call of this.calls.get(keyOf(message.params?.requestId)) ?? []) call.isAbandoned = true;

    const [key, call] = [keyOf(message?.id), { isAbandoned: false }];
    const open = this.calls.get(key) ?? new Set();
    this.calls.set(key, open.add(call));
    try {
      await serve(() => call.isAbandoned);
    } finally {
      open.delete(call);
      if (open.size === 0) this.calls.delete(key);
    }
  }
}
