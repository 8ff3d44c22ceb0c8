import { hash } from 'node:crypto';
import { inspect } from 'node:util';
import { isObject } from '../core/json.js';
import { ownerKey } from '../durable/owner.js';
import type { RunOptions } from '../run/options.js';
import type { HttpRequest } from './exchange.js';

/** A user's id may be unique only within a tenant, and one user may work for several. */
const TENANT = /^(?:x-)?(?:tenant|org(?:ani[sz]ation)?|workspace|company|account|shop|project|team)(?:[-_]?id)?$/i;
const TENANTS_OWN_NAMES = ['id', '_id', 'uuid', 'slug', 'code', 'name'];

function tenantsIn(fields: object | undefined): string[] {
  const nameOf = (tenant: any): unknown =>
    (isObject(tenant) && TENANTS_OWN_NAMES.map((name) => tenant[name]).find((own) => own !== undefined)) || tenant;
  const named = Object.entries(fields ?? {}).filter(([name]) => TENANT.test(name));
  return named.map(([name, tenant]) => `${name}=${inspect(nameOf(tenant))}`).sort();
}

/** Whom a request is for, beyond its user's id. A subdomain may tell that, but not the address of one replica. */
export function tenantOf({ headers }: HttpRequest, user: object | undefined): string {
  const host = String(headers['x-forwarded-host'] ?? headers.host).replace(/:\d+$/, '');
  const isAddress = /^(?:localhost|[\d.]+|\[.*)$/.test(host);
  return [isAddress ? [] : host, tenantsIn(user), tenantsIn(headers)].flat().join();
}

/** Equal for requests by which the same user asks the same of the same assistant. */
export function digestOfRequest(url: string, tenant: string, options: RunOptions, asked: unknown): string {
  const { user, assistant, conversationId, system, tools, groups } = options;
  const settings = [assistant, conversationId, system, tools, groups];
  return hash('sha256', JSON.stringify([ownerKey(user), tenant, url, settings, asked]), 'base64url');
}
