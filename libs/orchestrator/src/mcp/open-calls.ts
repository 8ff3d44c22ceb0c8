import { type Owner, ownerKey } from '../types/owner.js';

/** A call that a client is waiting for. */
export interface OpenCall {
  /** Aborts if its own client has cancelled it. */
  cancelled: AbortSignal;
  /** Some client of its user has given up a call with its id. */
  isAbandoned: boolean;
}

/**
 * The calls that clients are waiting for. An older client cancels one in a request of its own, and keeps the first open.
 * Two clients of a user may use the same id, so that stops a call only if both name the same session.
 */
export class OpenCalls {
  private readonly calls = new Map<string, Set<OpenCall & { cancel(): void }>>();

  async during(owner: Owner, session: unknown, message: any, serve: (call: OpenCall) => Promise<void>): Promise<void> {
    const keyOf = (id: unknown): string => JSON.stringify([ownerKey(owner), session, typeof id === 'object' || id]);
    const given =
      message?.method === 'notifications/cancelled' ? this.calls.get(keyOf(message.params?.requestId)) : undefined;
    for (const call of given ?? []) {
      call.isAbandoned = true;
      if (session) call.cancel();
    }

    const controller = new AbortController();
    const [key, call] = [
      keyOf(message?.id),
      { cancelled: controller.signal, isAbandoned: false, cancel: () => controller.abort() },
    ];
    const open = this.calls.get(key) ?? new Set();
    this.calls.set(key, open.add(call));
    try {
      await serve(call);
    } finally {
      open.delete(call);
      if (open.size === 0) this.calls.delete(key);
    }
  }
}
