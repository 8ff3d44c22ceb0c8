/** Does a chore every `ms`, but never twice at once. It keeps no process alive. Returns the function that ends it. */
export function repeat(ms: number, chore: () => Promise<unknown>): () => void {
  let running: Promise<unknown> | undefined;
  const timer = setInterval(() => void (running ??= chore().finally(() => (running = undefined))), ms).unref();
  return () => clearInterval(timer);
}
