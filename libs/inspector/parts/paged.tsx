import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { getJson } from '../server/api.js';
import { usePolled } from './hooks.js';

/** One page of a list at a time, with the buttons that turn it. Another `query` starts at the newest. */
export function usePaged<Body>(
  path: string,
  query: Record<string, string>,
  { version = '', isChanging }: { version?: string; isChanging: (body: Body) => boolean },
): { body?: Body & { next?: string }; error?: string; pager: JSX.Element } {
  const asked = JSON.stringify(query);
  const [turned, setTurned] = useState({ asked, cursors: [] as string[] });
  const cursors = turned.asked === asked ? turned.cursors : [];
  const before = cursors.at(-1);
  const { value: body, error } = usePolled(
    () => getJson<Body & { next?: string }>(path, { ...query, before }),
    `${asked} ${before} ${version}`,
    (last) => (!last || isChanging(last) ? 3_000 : 30_000),
  );
  const next = body?.next === before ? undefined : body?.next;
  const pager = (
    <div class="actions" hidden={!next && !before}>
      <button disabled={!before} onClick={() => setTurned({ asked, cursors: cursors.slice(0, -1) })}>
        Newer
      </button>
      <button disabled={!next} onClick={() => setTurned({ asked, cursors: [...cursors, next!] })}>
        Older
      </button>
    </div>
  );
  return { body, error, pager };
}
