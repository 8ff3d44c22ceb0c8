import { openDatabase } from '../store/sqlite/file.js';
import { SqliteStore } from '../store/sqlite/store.js';
import type { RunStore } from '../store/store.js';

/** A store for tests. It keeps its runs when the application closes, so a second one on it plays a restart. */
export function memoryStore(): RunStore {
  return new MemoryStore(':memory:');
}

class MemoryStore extends SqliteStore {
  protected override db = openDatabase(':memory:');

  override async open(): Promise<void> {}

  override async close(): Promise<void> {}
}
