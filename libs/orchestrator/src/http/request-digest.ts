import { hash } from 'node:crypto';
import { isObject } from '../core/json.js';
import { ownerKey } from '../durable/approvals.js';
import type { RunOptions } from '../run/options.js';
import type { HttpRequest } from './exchange.js';

/** A user's id may be unique only within a tenant, and one user may work for several. */
const TENANT = /^(?:x-)?(?:tenant|org(?:ani[sz]ation)?|workspace|company)(?:[-_]?id)?$/i;

function tenantsIn(fields: object | undefined): unknown[] {
  const named = Object.entries(fields ?? {}).filter(([name]) => TENANT.test(name));
  return named.map(([, tenant]) => (isObject(tenant) ? String(tenant.id) : String(tenant))).sort();
}

/** Equal for requests by which the same user asks the same of the same assistant. */
export function digestOfRequest(request: HttpRequest, options: RunOptions, asked: unknown): string {
  const { user, assistant, conversationId, system, tools, groups } = options;
  const who = [ownerKey(user), tenantsIn(user), tenantsIn(request.headers)];
  const settings = [assistant, conversationId, system, tools, groups];
  return hash('sha256', JSON.stringify([who, request.url, settings, asked]), 'base64url');
}
