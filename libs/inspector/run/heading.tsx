import type { JSX } from 'preact';
import { counted, duration, LEFT_BEHIND, LIMITS, planTitle, verdictOf, writesInWords } from '../model/words.js';
import { Alert, Badge } from '../parts/value.js';
import { linkToRun } from '../state/route.js';
import type { RunFeed } from '../state/run-feed.js';
import { ownerName, server } from '../state/server.js';
import { useAction, useBroughtIntoView } from '../parts/hooks.js';
import { download, runPath } from '../server/api.js';

export function Heading({ feed }: { feed: RunFeed }): JSX.Element {
  const { run, isBehind, isStopping } = feed;
  const { userId, keepsRuns } = server.setup!;
  const { calls, turns, usage } = run;
  const { act, error: downloadError } = useAction();
  const isOwn = ownerName(run) === ownerName({ ownerId: userId });
  const { isLost } = run;
  const writes = run.error && writesInWords(run);
  // A provider's advice to try again is for the request, and not for a run that has written.
  const error = writes ? `${writes} Then the run failed: ${run.error!.replace(/\s*Try again[^.]*\./g, '')}` : run.error;
  const title = run.plan
    ? planTitle([...new Set(calls.filter(({ workflow }) => !workflow).map(({ tool }) => tool))])
    : run.question;
  const facts = [
    duration((isBehind ? run.end : run.now) - run.start),
    counted(calls.length, 'call'),
    turns.length > 0 && counted(turns.length, 'model turn'),
    usage.inputTokens > 0 &&
      `${counted(usage.inputTokens, 'token')} in, ${usage.outputTokens.toLocaleString('en')} out`,
    usage.cost !== undefined && `cost ${Number(usage.cost.toPrecision(3))}`,
    run.assistant && `assistant ${run.assistant}`,
    !isOwn && `for ${ownerName(run)}`,
  ];
  return (
    <div class="heading" ref={useBroughtIntoView<HTMLDivElement>(run.id)}>
      <div class="actions">
        <h2 class="name grow" title={title}>
          {title}
        </h2>
        {keepsRuns && (
          <a class="small" href={linkToRun(run.id)} title={run.id}>
            Link
          </a>
        )}
        {keepsRuns && !run.plan && (isOwn || server.setup!.isAuditor) && (
          <button onClick={() => act(() => download(`/inspector${runPath(run.id)}/case`, `case-${run.id}.json`))}>
            Download as a case
          </button>
        )}
        {run.isOpen && isOwn && !isLost && (
          <button disabled={isStopping} onClick={() => void feed.stop()}>
            {isStopping ? 'Stopping…' : 'Stop'}
          </button>
        )}
      </div>
      <div class="facts">
        <span role="status">
          {isLost ? <Badge look="unknown" words="outcome unknown" /> : <Badge {...verdictOf(run)} />}
        </span>
        {facts.filter(Boolean).map((fact, at) => (
          <span key={at}>{fact}</span>
        ))}
      </div>
      {isBehind && run.isOpen && (
        <p class="note troubled">
          {isLost
            ? 'The connection was lost, and without a store the server cannot say how the run ended.'
            : 'This is the last that was heard of the run, which is saved and may be going on. Reconnecting…'}
        </p>
      )}
      {isStopping && run.isOpen && <p class="note">Writes that have started are left to finish.</p>}
      {run.added.map((text, at) => (
        <p key={at} class="note">
          Its owner added: {text}
        </p>
      ))}
      {feed.isAudited && <p class="note">You see this run as an auditor, with its private values masked.</p>}
      <Alert text={downloadError} />
      {run.limit && <p class="note troubled">{LIMITS[run.limit]}</p>}
      {run.unresolved.map(({ callId, tool, reason }) => (
        <p key={callId} class="note unknown">
          <a href={linkToRun(run.id, callId)}>{tool}</a> {LEFT_BEHIND[reason]}
        </p>
      ))}
      <Alert text={feed.refusal ?? error ?? (run.isOpen ? feed.stopError : undefined)} />
    </div>
  );
}
