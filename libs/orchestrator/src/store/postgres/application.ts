import { readFileSync } from 'node:fs';
import type pg from 'pg';
import { StoreError } from '../../types/errors.js';
import { orUndefined, quote } from '../../util/text.js';

/** Empty if the working directory has no `package.json` with a name. */
export function nameOfApplication(): string {
  const name: unknown = orUndefined(() => JSON.parse(readFileSync('package.json', 'utf8').trim()).name);
  return typeof name === 'string' ? name : '';
}

/** Any worker on a schema takes any of its runs, so two applications there would run each other's calls. */
export async function requireOwnSchema(client: pg.ClientBase, schema: string, application: string): Promise<void> {
  const sql = 'UPDATE store_format SET application = coalesce(application, $1) RETURNING application';
  const [{ application: first }] = (await client.query(sql, [application])).rows;
  if (first === application) return;

  const [theirs, ours] = [first, application].map((name) =>
    name ? quote(name) : 'one without a name in its package.json',
  );
  throw new StoreError(
    'store_locked',
    `The Postgres schema ${schema} belongs to another application: that is ${theirs}, and this is ${ours}. ` +
      `If they are the same one, as after a rename, pass { application: ${quote(first)} } to postgresStore(). ` +
      'A second application needs a schema of its own, as in { schema: "billing" }.',
  );
}
