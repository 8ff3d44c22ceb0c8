import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ToolEntry } from '../library.js';
import { counted, inWords } from '../model/words.js';
import { usePolled, useTyped } from '../parts/hooks.js';
import { Alert, Badge, Value } from '../parts/value.js';
import { loadTools, server } from '../state/server.js';
import { TryForm } from './try-form.js';

const MOST_LISTED = 200;

function Breaker({ breaker, circuits }: ToolEntry): JSX.Element {
  if (!circuits) return <Badge look={breaker} words={`breaker ${inWords(breaker)}`} />;
  if (circuits.length === 0) return <Badge look="closed" words="breaker closed for all keys" />;
  return <Badge look="open" words={`breaker open for ${counted(circuits.length, 'key')}`} />;
}

function ToolRow({ tool }: { tool: ToolEntry }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const { name, offered, group, effect, returns, dependsOn, circuits = [] } = tool;
  const keys = circuits.flatMap(({ key, state }) => (key === undefined ? [] : `${key}: ${inWords(state)}`));
  return (
    <details class="card" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{name}</code>
        <span class="muted">{offered.description}</span>
        <span class="muted">{[group, effect].filter(Boolean).join(' · ')}</span>
        <span>
          <Breaker {...tool} />
        </span>
      </summary>
      {isOpen && (
        <div class="columns">
          <TryForm tool={tool} />
          <Value title="What a model is offered" value={offered} />
          <Value title="Returns" value={returns} />
          <Value title="Depends on" value={dependsOn.length > 0 ? dependsOn : undefined} />
          <Value title="Breaker, by key" value={keys.join('\n')} />
        </div>
      )}
    </details>
  );
}

export function Catalogue(): JSX.Element {
  const { value: tools = [], error } = usePolled(loadTools, server.assistant ?? '', () => 10_000);
  const [filter, setFilter] = useTyped('tool filter');
  const found = tools.filter(({ name, offered, group = '' }) =>
    `${name} ${offered.description} ${group}`.toLowerCase().includes(filter.trim().toLowerCase()),
  );
  return (
    <main class="page catalogue">
      <input
        type="search"
        aria-label="Filter the tools"
        value={filter}
        placeholder={`Filter ${counted(tools.length, 'tool')}`}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <Alert text={server.trouble ? undefined : error} />
      {found.slice(0, MOST_LISTED).map((tool) => (
        <ToolRow key={tool.name} tool={tool} />
      ))}
      {found.length > MOST_LISTED && (
        <p class="muted">{found.length - MOST_LISTED} more match. Type to narrow them down.</p>
      )}
    </main>
  );
}
