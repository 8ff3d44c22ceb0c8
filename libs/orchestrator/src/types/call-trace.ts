/** What the inspector shows of a call beside its outcome. It may hold secrets, so it is in no public event and no prompt. */
export interface CallTrace {
  /** The own words of an error that the outcome only hints at. */
  cause?: string;
  retries?: { at: number; delayMs: number; cause: string }[];
  /** The condition of its `when` that was false, with its values. */
  falseCondition?: string;
}
