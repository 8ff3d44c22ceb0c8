import { indexOf, isDue } from '../run/features.js';
import type { StoreAccess } from '../store/store-access.js';
import type { RunHeader } from '../store/store.js';
import { isOpen } from '../types/run.js';

/** For a run that has ended, and has had mail since: whether it must be taken up. If not, its store is told that it has been seen. */
export async function hasLateWork(access: StoreAccess, header: RunHeader): Promise<boolean> {
  const { id, epoch } = header;
  const store = await access.storeFor(header);
  // Counted first, so that what comes in between leaves the run due.
  const { length } = await store.settlements(id, 0);
  const { state } = (await access.read(header, await access.logOf(header))) ?? {};
  if (!state || isOpen(state)) return false;
  if (isDue(state)) return true;
  await store.append({ id, epoch, from: state.factCount, facts: [], index: indexOf(state, length) });
  return false;
}
