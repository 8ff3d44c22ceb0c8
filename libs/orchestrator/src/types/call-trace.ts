/** What the inspector shows of a call beside its outcome. It may hold secrets, so it is in no public event and no prompt. */
export interface CallTrace {
  /** The own words of an error that the outcome only hints at. */
  cause?: string;
  retries?: { at: number; delayMs: number; cause: string }[];
  /** The condition of its `when` that was false, with its values. */
  falseCondition?: string;
}

/** A request as it leaves for a model, or the failure of the last one. */
export type ModelTry = { model: string; /** As JSON. */ body: string } | { error: string };
