export type Effect = 'read' | 'idempotent-write' | 'write';

export interface EffectRules {
  /**
   * It changes something. So it keeps its place in a plan, is saved before it starts, is not aborted when the run
   * stops, takes no fallback value as input, and is `unknown` if it starts and gives no result.
   */
  isWrite: boolean;
  /** A second try with the same key does no harm. So it is retried, and runs again after a crash or an `unknown`. */
  isIdempotent: boolean;
  /** The engine may call it on a guess: before the reply has ended, as a prerequisite, or with inferred arguments. */
  isSpeculative: boolean;
}

/** What each effect allows. Code asks this table, and never compares an effect's name. */
export const EFFECTS: Record<Effect, EffectRules> = {
  read: { isWrite: false, isIdempotent: true, isSpeculative: true },
  'idempotent-write': { isWrite: true, isIdempotent: true, isSpeculative: false },
  write: { isWrite: true, isIdempotent: false, isSpeculative: false },
};
