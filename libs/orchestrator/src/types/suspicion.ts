import { listOf, quote } from '../util/text.js';
import type { Suspicion } from './run.js';
/** Why the injection guard holds a call, for the person who decides on it. */
export function suspicionInWords(because: readonly Suspicion[]): string {
  const names = because.flatMap((one) => (one.kind === 'unvouched' ? quote(one.argument) : []));
  const reasons = [
    ...(names.length < because.length ? ["the user's messages do not seem to ask for this"] : []),
    ...(names.length > 0 ? [`the value of ${listOf(names)} comes neither from the user nor from a trusted field`] : []),
  ];
  return `Someone else's text may be behind this call: ${reasons.join(', and ')}.`;
}
