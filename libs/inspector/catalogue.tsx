import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { getJson } from './api.js';
import { Badge, Value } from './parts.js';

interface ToolInfo {
  name: string;
  description: string;
  effect: string;
  group?: string;
  breaker: string;
  parameters: object;
  returns?: object;
  dependsOn: object[];
}

const MOST_LISTED = 200;

export function Catalogue(): JSX.Element {
  const [tools, setTools] = useState<ToolInfo[]>([]);
  const [error, setError] = useState('');
  const [filter, setFilter] = useState('');
  useEffect(() => {
    const load = (): void =>
      void getJson<{ tools: ToolInfo[] }>('/tools').then(
        (body) => setTools(body.tools),
        (cause: Error) => setError(cause.message),
      );
    const timer = setInterval(load, 10_000);
    load();
    return () => clearInterval(timer);
  }, []);
  const found = tools.filter(({ name, description, group = '' }) =>
    `${name} ${description} ${group}`.toLowerCase().includes(filter.toLowerCase()),
  );

  return (
    <main class="catalogue">
      <input
        type="search"
        aria-label="Filter the tools"
        placeholder={`Filter ${tools.length} tools`}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      {error && <p role="alert">{error}</p>}
      {found.slice(0, MOST_LISTED).map((tool) => (
        <details key={tool.name}>
          <summary>
            <code>{tool.name}</code>
            <span class="muted">{tool.description}</span>
            <span class="muted">{[tool.group, tool.effect].filter(Boolean).join(' · ')}</span>
            <span>
              breaker <Badge status={tool.breaker} />
            </span>
          </summary>
          <div class="schemas">
            <Value title="Parameters" value={tool.parameters} />
            <Value title="Returns" value={tool.returns} />
            <Value title="Depends on" value={tool.dependsOn.length ? tool.dependsOn : undefined} />
          </div>
        </details>
      ))}
      {found.length > MOST_LISTED && (
        <p class="muted">{found.length - MOST_LISTED} more match. Type to narrow them down.</p>
      )}
    </main>
  );
}
