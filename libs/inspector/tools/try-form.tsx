import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ToolEntry } from '../library.js';
import { useAction, useTyped } from '../parts/hooks.js';
import { Alert } from '../parts/value.js';
import { server } from '../state/server.js';
import { Starter } from '../state/starter.js';
import { argumentsOf, type Field, fieldsOf, planOfOneCall } from './schema-form.js';

function Input({
  field: { kind, choices, isRequired, schema },
  name,
  id,
}: {
  field: Field;
  name: string;
  id: string;
}): JSX.Element {
  const [value, setValue] = useTyped(id);
  const hint = schema.examples?.[0] ?? schema.default;
  const placeholder = typeof hint === 'string' ? hint : (JSON.stringify(hint) ?? (kind === 'json' ? 'JSON' : ''));
  const common = {
    name,
    required: isRequired,
    value,
    onInput: (event: Event) => setValue((event.target as HTMLInputElement).value),
  };
  if (kind === 'json') return <textarea {...common} class="code" rows={3} placeholder={placeholder} />;
  if (kind !== 'choice')
    return <input {...common} inputMode={kind === 'number' ? 'decimal' : 'text'} placeholder={placeholder} />;
  return (
    <select {...common}>
      <option value="" />
      {choices.map((choice, index) => (
        <option key={index} value={JSON.stringify(choice)}>
          {typeof choice === 'string' ? choice : JSON.stringify(choice)}
        </option>
      ))}
    </select>
  );
}

/** Runs the tool as a plan of one step, so its guards, its approval and its prerequisites all apply. */
export function TryForm({ tool: { name, effect, offered, needsApproval } }: { tool: ToolEntry }): JSX.Element {
  const [starter] = useState(() => new Starter('/plans'));
  const { isBusy, error, act } = useAction();
  if (!server.setup!.hasPlans) return <p class="muted">Set http.plans to true to try a tool here.</p>;
  const fields = fieldsOf(offered.parameters);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    act(() => starter.start(planOfOneCall(name, argumentsOf(fields, form))));
  }
  return (
    <form class="try" aria-label={`Try ${name}`} onSubmit={submit}>
      {fields.map((field, index) => (
        <label key={field.name}>
          <span>
            <code>{field.name}</code>
            {field.isRequired ? '' : ' (optional)'} {field.schema.description}
          </span>
          <Input field={field} name={`field${index}`} id={`try ${name} ${field.name}`} />
        </label>
      ))}
      <div class="actions">
        {effect !== 'read' && (
          <span class="grow muted">This is a real write{needsApproval && ', which may wait for approval'}.</span>
        )}
        <button class="primary" disabled={isBusy}>
          Run {name}
        </button>
      </div>
      <Alert text={error ?? starter.error} />
    </form>
  );
}
