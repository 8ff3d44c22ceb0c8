import type { PendingApproval, Setup, ToolEntry } from '../library.js';
import { clock } from '../model/run-model.js';
import { getJson, Refusal } from '../server/api.js';
import { redraw } from './redraw.js';

/** What the server last said of itself and of the user. */
export const server = {
  setup: undefined as Setup | undefined,
  approvals: [] as PendingApproval[],
  /** Why it could not be asked. What the page shows may then be out of date. */
  trouble: undefined as string | undefined,
  /** The assistant that the user has chosen, if they have. */
  assistant: undefined as string | undefined,
};

let latest = 0;

export async function refreshServer(): Promise<void> {
  const own = ++latest;
  const fresh = await ask().catch((error: Error) => ({ trouble: troubleOf(error) }));
  // An older answer could bring back an approval that has been decided.
  if (own === latest) Object.assign(server, fresh);
  redraw();
}

async function ask(): Promise<Partial<typeof server>> {
  const setup = await getJson<Setup>('/inspector/setup', { assistant: server.assistant });
  clock.skew = setup.now - Date.now();
  // Someone else has signed in, and must not inherit the page.
  if (server.setup && viewerKey() !== viewerKey(setup)) location.reload();
  const { approvals = [] } = setup.keepsRuns ? await getJson<{ approvals?: PendingApproval[] }>('/approvals') : {};
  return { setup, approvals, trouble: undefined };
}

function troubleOf(error: Error): string {
  if (error instanceof Refusal && error.status === 401)
    return 'You are no longer signed in. Sign in, and this page goes on.';
  return `${error.message} What you see may be out of date, and the page keeps trying.`;
}

export const loadTools = async (): Promise<ToolEntry[]> =>
  (await getJson<{ tools: ToolEntry[] }>('/inspector/tools', { assistant: server.assistant })).tools;

/** A user's id, with the tenant if that is not the viewer's own. */
export const ownerName = ({ ownerId, tenant }: { ownerId?: string; tenant?: string }): string =>
  `${ownerId ?? 'no user'}${tenant === undefined || tenant === server.setup?.tenant ? '' : ` of ${tenant}`}`;

/** What this browser keeps for one user must not reach the same id in another tenant. */
export const viewerKey = ({ userId, tenant } = server.setup!): string => JSON.stringify([tenant, userId]);
