import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Alert } from '../parts/value.js';
import { remembered } from '../state/remembered.js';
import { knownFeed } from '../state/feeds.js';
import { route } from '../state/route.js';
import { loadTools, server, viewerKey } from '../state/server.js';
import { Starter } from '../state/starter.js';
import { planOfOneCall, sampleArguments } from '../tools/schema-form.js';

const MOST_MADE_UP = 5;

/** The application's own, or else reads whose schemas give all that they need. */
async function loadSamples(): Promise<[title: string, text: string][]> {
  const given = Object.entries(server.setup!.samples);
  if (given.length > 0) return given.map(([title, plan]) => [title, JSON.stringify(plan, null, 2)]);
  const reads = (await loadTools()).filter(({ effect }) => effect === 'read');
  return reads
    .flatMap(({ name, offered }): [string, string][] => {
      const args = sampleArguments(offered.parameters);
      return args ? [[name, planOfOneCall(name, args)]] : [];
    })
    .slice(0, MOST_MADE_UP);
}

export function PlanPane(): JSX.Element {
  const draft = remembered<string>('sessionStorage', `plan of ${viewerKey()}`);
  const [text, setText] = useState(draft.get() ?? '');
  const [samples, setSamples] = useState<[string, string][]>();
  const [starter] = useState(() => new Starter('/plans'));
  const [last, setLast] = useState({ runId: '', text: '' });
  useEffect(() => draft.set(text), [text]);
  useEffect(() => {
    if (samples || server.trouble) return;
    loadSamples().then(
      (all) => (setSamples(all), setText((own) => own || (all[0]?.[1] ?? ''))),
      () => undefined,
    );
  }, [server.trouble]);

  const isRunning =
    starter.isBusy || (last.text === text && last.runId === route().runId && !!knownFeed(last.runId)?.isGoing);
  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    const runId = !isRunning && text.trim() && (await starter.start(text));
    if (runId) setLast({ runId, text });
  }
  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && !event.repeat) void submit(event);
  }
  return (
    <form class="composer plan" onSubmit={(event) => void submit(event)}>
      {samples?.length === 0 && (
        <p class="muted">
          To run one tool, use its form under <a href="#/tools">Tools</a>.
        </p>
      )}
      {!!samples?.length && (
        <select
          aria-label="Sample"
          value={samples.find(([, plan]) => plan === text)?.[1] ?? ''}
          onChange={(event) => setText(event.currentTarget.value)}
        >
          <option value="" disabled>
            Choose a sample
          </option>
          {samples.map(([title, plan]) => (
            <option key={title} value={plan}>
              {title}
            </option>
          ))}
        </select>
      )}
      <textarea
        aria-label="Plan"
        class="code"
        placeholder={'{ "steps": [\n  { "id": "a", "tool": "…", "args": {} }\n] }'}
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <Alert text={starter.error} />
      <div class="actions">
        <button
          class="primary"
          disabled={isRunning}
          title="Ctrl+Enter"
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          Run plan
        </button>
      </div>
    </form>
  );
}
