import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { criticalPath } from '../model/critical-path.js';
import { Alert } from '../parts/value.js';
import type { RunFeed } from '../state/run-feed.js';
import { Details } from './details.js';
import { GraphView } from './graph.js';
import { Heading } from './heading.js';
import { Timeline } from './timeline.js';
import { Waits } from './waits.js';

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
      </section>
      <Details run={run} selected={selected} />
    </>
  );
}
