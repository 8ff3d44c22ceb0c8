import type { JSX } from 'preact';
import type { Verdict } from '../library.js';
import type { CallModel, TurnModel } from '../model/items.js';
import type { RunModel } from '../model/run-model.js';
import { counted, duration, inWords, lookOf, summaryOf, titleOf } from '../model/words.js';
import { Markdown } from '../parts/markdown.js';
import { Badge, Value } from '../parts/value.js';
import { linkToRun } from '../state/route.js';
import { useMemo } from 'preact/hooks';

const MOST_LINKS = 30;

function Related({
  title,
  run,
  calls,
}: {
  title: string;
  run: RunModel;
  calls: (CallModel | undefined)[];
}): JSX.Element | null {
  const found = calls.filter((call) => !!call);
  if (found.length === 0) return null;
  return (
    <section class="value">
      <h3>{title}</h3>
      {found.slice(0, MOST_LINKS).map((call) => (
        <p key={call.id}>
          <a href={linkToRun(run.id, call.id)}>{titleOf(call)}</a> <Badge look={lookOf(call)} />
        </p>
      ))}
      {found.length > MOST_LINKS && <p class="muted">and {found.length - MOST_LINKS} more</p>}
    </section>
  );
}

function decisionInWords({ approve, by, reason, args }: Verdict): string {
  if (by === undefined) return reason ?? 'Nobody decided in time.';
  return `${approve ? 'Approved' : 'Denied'} by ${by}${args ? ', with changes' : ''}${reason ? `: ${reason}` : '.'}`;
}

function CallDetails({ run, call }: { run: RunModel; call: CallModel }): JSX.Element {
  const { id, error, retries, decision, written } = call;
  const { calls } = run;
  const isUnread = written !== undefined && !call.attempts && /^invalid_|^unknown_tool/.test(error?.code ?? '');
  return (
    <>
      <p class="muted">{[id, call.effect, summaryOf(call)].filter(Boolean).join(' · ')}</p>
      {isUnread ? (
        <Value title="As the model wrote it" value={written || '(nothing)'} />
      ) : (
        <Value title="Arguments" value={call.args} />
      )}
      {call.doubt && call.status !== 'unknown' && (
        <p class="note unknown">
          It was unknown, and was settled later by an operator, a webhook or its own late return. Calls that were
          skipped stay so. At first: {call.doubt}
        </p>
      )}
      <Value title="Decision" value={decision && decisionInWords(decision)} />
      <Value
        title={call.status === 'fallback' ? 'Fell back after' : 'Error'}
        value={error && `${error.code}: ${error.message}`}
      />
      <Value title="Cause, which the model is not told" value={error && call.cause} />
      <Value title="The condition that was false" value={call.falseCondition} />
      <Value title="Result" value={call.result} />
      <Value title="Progress" value={call.progress} />
      <Value
        title="Retries"
        value={retries
          .map(({ cause, delayMs }, at) => `${at + 1}. ${cause} (then ${duration(delayMs)} of waiting)`)
          .join('\n')}
      />
      <Related run={run} title="Waited for" calls={call.dependsOn.map((other) => run.callOf(other))} />
      <Related run={run} title="A step of" calls={[run.callOf(call.workflow)]} />
      <Related
        run={run}
        title="Steps"
        calls={calls.filter(({ workflow, element }) => workflow === id || element?.of === id)}
      />
      <Related run={run} title="Undoes" calls={[run.callOf(call.undoes)]} />
      <Related run={run} title="Its undo" calls={calls.filter(({ undoes }) => undoes === id)} />
    </>
  );
}

function TurnDetails({ turn }: { turn: TurnModel }): JSX.Element {
  const { usage, tries } = turn;
  // Each provider has its own name for the messages.
  const {
    messages,
    input,
    prompt,
    tools = [],
    ...settings
  } = useMemo(() => JSON.parse(tries.at(-1)?.body ?? '{}'), [tries.at(-1)]);
  const outcomes = tries.map(({ model, error }, at) => `${at + 1}. ${model}: ${error ?? inWords(turn.status)}`);
  return (
    <>
      <p class="muted">{`${summaryOf(turn)}${usage ? ` · ${counted(usage.inputTokens, 'token')} in, ${usage.outputTokens} out` : ''}`}</p>
      <Value title="Reasoning" value={turn.reasoning} />
      <Value title="Its calls' arguments, as written" value={Object.values(turn.written ?? {}).join('\n')} />
      <Value title="Reply, as the conversation keeps it" value={turn.reply ?? turn.text} />
      <Value title="Requests" value={tries.length > 1 || tries[0]?.error ? outcomes.join('\n') : undefined} />
      {tries.length > 0 ? (
        <>
          <Value title="Messages sent" value={messages ?? input ?? prompt} />
          <Value title={`Tools offered (${tools.length})`} value={tools} />
          <Value title="The rest of the request" value={Object.keys(settings).length > 0 ? settings : undefined} />
        </>
      ) : (
        <Value title="This run's messages until then" value={turn.messages} />
      )}
    </>
  );
}

export function Details({ run, selected = '' }: { run: RunModel; selected?: string }): JSX.Element {
  const item = run.items.get(selected);
  return (
    <aside class="details" aria-label="Details">
      {item ? (
        <>
          <h2>
            <span>{titleOf(item)}</span> <Badge look={lookOf(item)} />
          </h2>
          {item.kind === 'call' ? <CallDetails run={run} call={item} /> : <TurnDetails turn={item} />}
        </>
      ) : (
        <>
          <p class="muted">Select a call or a model turn to see what went in and what came out.</p>
          <Value title="Question" value={run.question} />
          {run.answer && (
            <section class="value">
              <h3>Answer</h3>
              <Markdown text={run.answer} />
            </section>
          )}
          <Value title="Output" value={run.output} />
          <Value title="Plan" value={run.plan} />
        </>
      )}
      {item && (
        <p>
          <a href={linkToRun(run.id)}>{run.plan ? "Show the run's plan" : "Show the run's question and answer"}</a>
        </p>
      )}
    </aside>
  );
}
