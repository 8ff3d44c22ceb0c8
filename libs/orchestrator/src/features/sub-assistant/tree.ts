import type { Pipeline } from '../../call/call-in-flight.js';
import type { ActiveRun } from '../../run/active-run.js';
import { callOf, type CallRecord, threadOf } from '../../types/call-record.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    /** Of a root: its descendants that are running in this process, by the ids of their calls. */
    threads?: Map<string, ActiveRun>;
  }
}

/** What a sub-assistant's tool has in the place of a method. */
export interface ChildRunner {
  /** Starts the call's child run, or goes on with it, until it ends or parks. */
  run: Pipeline;
  /** The child with its settings worked out, which nothing is running yet. */
  open(parent: ActiveRun, call: CallRecord): Promise<ActiveRun>;
}

/** The run that has this call, if it is running in this process. */
export function activeRunOf(root: ActiveRun, callId: string): ActiveRun | undefined {
  const thread = threadOf(callId);
  return thread === undefined ? root : root.threads?.get(thread);
}

/** The same for a root that is not running. If a deploy has removed the sub-assistant, its parent stands in. */
export async function openRunOf(root: ActiveRun, callId: string): Promise<ActiveRun> {
  const thread = threadOf(callId);
  if (thread === undefined) return root;
  const [parent, call] = [await openRunOf(root, thread), callOf(root.calls, thread)];
  return parent.settings.toolset.findAny(call.tool)?.childRun?.open(parent, call) ?? parent;
}
