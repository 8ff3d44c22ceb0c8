import { isObject } from '../util/json.js';

/** These come before a byte of the request is sent. */
const NO_CONNECTION =
  /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_TLS_CERT_ALTNAME_INVALID|\w*CERT\w*|UNABLE_TO_VERIFY_LEAF_SIGNATURE)$/;

export function neverConnected(error: unknown, levels = 4): boolean {
  if (!isObject(error) || levels === 0) return false;
  return (
    error.syscall === 'connect' || NO_CONNECTION.test(String(error.code)) || neverConnected(error.cause, levels - 1)
  );
}

export const UNREACHABLE = 'The service of this tool cannot be reached now.';
export const TOO_MANY_REQUESTS = 'The service of this tool has had too many requests.';
