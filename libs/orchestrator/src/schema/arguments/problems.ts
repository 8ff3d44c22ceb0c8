import { CallFailure } from '../../types/errors.js';
import { formatPath } from '../../util/json.js';
import { cut } from '../../util/text.js';
import type { Problem } from '../validator.js';

const MOST_PROBLEMS = 20;

/** `whole` is what to call the value itself. */
export function describeProblems(problems: readonly Problem[], whole: string): string {
  const sentences = problems
    .slice(0, MOST_PROBLEMS)
    .map(({ path, message }) => `${cut(formatPath(path), 200) || whole} ${cut(message, 1_000)}`);
  if (problems.length > MOST_PROBLEMS) sentences.push(`and ${problems.length - MOST_PROBLEMS} more`);
  return [...new Set(sentences)].join('; ');
}

/** `hidesValues` leaves out the value that a wrong type's message ends with. */
export function invalidArguments(found: readonly Problem[], hidesValues = false): CallFailure {
  const problems = hidesValues
    ? found.map((one) => ({
        ...one,
        message: one.message.replace(/, not (.*)/s, (_all, sent: string) =>
          sent.startsWith('[') ? ', not a list' : '',
        ),
      }))
    : found;
  return new CallFailure('invalid_arguments', `Invalid arguments: ${describeProblems(problems, 'The arguments')}.`);
}
