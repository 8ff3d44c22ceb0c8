import type { JSX } from 'preact';
import { Badge, summaryOf, Value } from './parts.js';
import { type CallModel, type Item, titleOf, type TurnModel } from './run-model.js';

function CallDetails({ call }: { call: CallModel }): JSX.Element {
  return (
    <>
      <p class="muted">{[call.id, call.effect, summaryOf(call), call.decision].filter(Boolean).join(' · ')}</p>
      <Value title="Arguments" value={call.args} />
      <Value title="Error" value={call.error && `${call.error.code}: ${call.error.message}`} />
      <Value title="Result" value={call.result} />
      <Value title="Progress" value={call.progress} />
      <Value title="Retried after" value={call.retries.map(({ message }) => message).join('\n')} />
      <Value title="Waited for" value={call.dependsOn.join(', ')} />
    </>
  );
}

function TurnDetails({ turn }: { turn: TurnModel }): JSX.Element {
  const { usage, tools } = turn;
  return (
    <>
      <p class="muted">{`${summaryOf(turn)}${usage ? ` · ${usage.inputTokens} tokens in, ${usage.outputTokens} out` : ''}`}</p>
      <Value title="Reasoning" value={turn.reasoning} />
      <Value title="Reply" value={turn.reply ?? turn.text} />
      <Value title={tools ? 'Messages sent' : "This run's messages until then"} value={turn.messages} />
      <Value title={`Tools offered (${tools?.length})`} value={tools?.map((tool) => tool.function)} />
    </>
  );
}

export function Details({ item }: { item?: Item }): JSX.Element {
  return (
    <aside class="details" aria-label="Details">
      {item ? (
        <>
          <h2>
            <span>{titleOf(item)}</span> <Badge status={item.status} />
          </h2>
          {item.kind === 'call' ? <CallDetails call={item} /> : <TurnDetails turn={item} />}
        </>
      ) : (
        <p class="muted">Select a call or a model turn to see what went in and what came out.</p>
      )}
    </aside>
  );
}
