import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { loadTools } from '../state/server.js';
import { useAction } from './hooks.js';
import { jsonOrText } from './typed-json.js';
import { Alert, Value } from './value.js';

interface Props {
  tool: string;
  label: string;
  buttons: [withResult: string, withError: string];
  isReady: boolean;
  send: (outcome: { result: unknown } | { error: string }) => Promise<unknown>;
}

/** Takes a call's result, or the reason that it has none, from a person. */
export function OutcomeForm({ tool, label, buttons, isReady, send }: Props): JSX.Element {
  const [text, setText] = useState('');
  const { isBusy, error, act } = useAction();
  const [shape, setShape] = useState<object>();
  const showShape = (): void =>
    act(async () => setShape((await loadTools()).find(({ name }) => name === tool)?.returns ?? {}));
  const disabled = !isReady || isBusy || !text.trim();
  return (
    <div class="outcome-form">
      <label>
        {label}
        <textarea rows={2} value={text} onInput={(event) => setText(event.currentTarget.value)} />
      </label>
      <div class="actions">
        {!shape && <button onClick={showShape}>Show the result's schema</button>}
        <button disabled={disabled} onClick={() => act(() => send({ error: text }))}>
          {buttons[1]}
        </button>
        <button
          class="primary"
          disabled={disabled}
          onClick={() => act(() => send({ result: jsonOrText(text, 'The result') }))}
        >
          {buttons[0]}
        </button>
      </div>
      <Alert text={error} />
      <Value title="The result's schema" value={shape && (Object.keys(shape).length > 0 ? shape : 'None is known.')} />
    </div>
  );
}
