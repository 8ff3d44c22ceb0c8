import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { criticalPath } from '../model/critical-path.js';
import { Alert, Badge } from '../parts/value.js';
import type { RunFeed } from '../state/run-feed.js';
import { Details } from './details.js';
import { GraphView } from './graph.js';
import { Heading } from './heading.js';
import { Timeline } from './timeline.js';
import { Waits } from './waits.js';
import type { RunModel } from '../model/run-model.js';
import { verdictOf } from '../model/words.js';

export function RunView({ feed, selected }: { feed?: RunFeed; selected?: string }): JSX.Element {
  const critical = useMemo(() => feed && criticalPath(feed.run), [feed?.run, feed?.run.version]);
  if (!feed?.run.start || !critical) {
    const words = feed ? 'Loading the run…' : 'Ask a question or run a plan, and its calls appear here as they happen.';
    return (
      <section class="run" aria-label="Run">
        {feed?.refusal ? <Alert text={feed.refusal} /> : <p class="muted empty">{words}</p>}
      </section>
    );
  }
  const { run } = feed;
  const view = { run, critical, selected };
  return (
    <>
      <section class="run" aria-label="Run">
        <Heading feed={feed} />
        <Waits run={run} />
        {run.items.size > 0 ? (
          <>
            <GraphView {...view} />
            <Timeline {...view} />
          </>
        ) : (
          <p class="muted empty">{run.isOpen ? 'The model has not replied yet.' : 'The run made no calls.'}</p>
        )}
        {run.calls.map(
          (call) => call.child && <ChildRun key={call.id} tool={call.tool} run={call.child} selected={selected} />,
        )}
      </section>
      <Details run={run.tree.find(({ items }) => items.has(selected ?? '')) ?? run} selected={selected} />
    </>
  );
}

function ChildRun({ tool, run, selected }: { tool: string; run: RunModel; selected?: string }): JSX.Element {
  return (
    <section class="card child" aria-label={`The run of ${tool}`}>
      <p>
        <code>{tool}</code> <Badge {...verdictOf(run)} /> {run.question}
      </p>
      <Timeline run={run} critical={criticalPath(run)} selected={selected} />
      {run.calls.map(
        (call) => call.child && <ChildRun key={call.id} tool={call.tool} run={call.child} selected={selected} />,
      )}
    </section>
  );
}
