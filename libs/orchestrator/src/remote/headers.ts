import { validateHeaderName, validateHeaderValue } from 'node:http';
import { isBusinessError, NotCalled } from '../policies/classify-error.js';
import type { ToolContext } from '../types/tool-context.js';
import { anObject, type Rule } from '../util/check-options.js';
import { logFailure } from '../util/log.js';

type HeaderValues = Record<string, string | undefined>;

/** The same for every call, or worked out for each. One whose value is `undefined` is not sent. */
export type RemoteHeaders<Call = ToolContext> =
  HeaderValues | ((call: Call) => HeaderValues | undefined | Promise<HeaderValues | undefined>);

export const remoteHeadersRule: Rule = (value, place) => typeof value === 'function' || anObject(value, place);

/** With their names in lower case. If they cannot be had, nothing is sent. */
export async function headersFor<Call>(
  given: RemoteHeaders<Call> | undefined,
  call: Call,
  source: string,
): Promise<Record<string, string>> {
  try {
    const all = Object.entries((typeof given === 'function' ? await given(call) : given) ?? {});
    const headers = all.flatMap(([name, value]) =>
      value === undefined || value === null ? [] : [[name.toLowerCase(), `${value}`] as const],
    );
    for (const [name, value] of headers) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
    return Object.fromEntries(headers);
  } catch (error) {
    if (isBusinessError(error)) throw error;
    logFailure(`The headers of ${source} cannot be worked out`, error);
    throw new NotCalled("The service's credentials are not available.");
  }
}
