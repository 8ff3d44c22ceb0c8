import { concatMap, defer, from, type Observable } from 'rxjs';
import type { ChatModel, ModelCall, ModelEvent, ModelRequest, ModelSettings, Reply } from '../model/model.js';
import type { Plan } from '../plan/parse/syntax.js';
import { RUN_PLAN } from '../tools/options.js';
import { ModelError } from '../types/errors.js';

/** One reply. A string is a final answer, a list is several calls at once, and an `Error` is a model that fails. */
export type ScriptedReply = string | Partial<Omit<Reply, 'type'>> | Partial<Omit<Reply, 'type'>>[] | Error;
export type ScriptedTurn = ScriptedReply | ((request: ModelRequest) => ScriptedReply | Promise<ScriptedReply>);

/** A reply with one call. Arguments given as a string are sent as they are, so they can be broken on purpose. */
export function callsTool(name: string, args: object | string = {}, id?: string): Pick<Reply, 'calls'> {
  return { calls: [{ id, name, arguments: typeof args === 'string' ? args : JSON.stringify(args) }] };
}

/** A reply that sends these steps as one `run_plan`. */
export function runsPlan(steps: Plan['steps']): Pick<Reply, 'calls'> {
  return callsTool(RUN_PLAN, { steps });
}

export class ScriptedModel implements ChatModel {
  /** Every request so far, as it was when it was made. */
  readonly requests: ModelRequest[] = [];
  readonly info = { name: 'scripted' };
  /** A retry would use up the next turn. */
  readonly maxRetries: number = 0;
  private callCount = 0;

  constructor(
    private readonly turns: readonly ScriptedTurn[],
    settings?: ModelSettings,
  ) {
    Object.assign(this, settings);
  }

  stream(request: ModelRequest): Observable<ModelEvent> {
    return defer(() => this.replyTo(request)).pipe(
      concatMap((reply) =>
        from<ModelEvent[]>(reply.text ? [{ type: 'text_delta', text: reply.text }, reply] : [reply]),
      ),
    );
  }

  /** Throws unless every turn was used, and none was missing. */
  assertDone(): void {
    if (this.requests.length !== this.turns.length) throw new Error(this.describeMismatch());
  }

  private async replyTo(request: ModelRequest): Promise<Reply> {
    const turn = this.turns[this.requests.push({ ...request, messages: structuredClone(request.messages) }) - 1];
    if (turn === undefined) throw new ModelError('model_failed', this.describeMismatch());
    const scripted = typeof turn === 'function' ? await turn(request) : turn;
    if (typeof scripted === 'string') return { type: 'reply', text: scripted, calls: [] };
    if ('message' in scripted) throw scripted;

    const parts = [scripted].flat();
    const withId = (call: ModelCall): ModelCall => ({ ...call, id: call.id ?? `call_${++this.callCount}` });
    const calls = parts.flatMap((part) => part.calls ?? []).map(withId);
    return {
      ...Object.assign({}, ...parts),
      type: 'reply',
      text: parts.map((part) => part.text ?? '').join(''),
      calls,
    };
  }

  private describeMismatch(): string {
    const { turns, requests } = this;
    const problem = requests.length > turns.length ? 'ran out of turns' : 'has unused turns';
    const last = JSON.stringify(requests.at(-1)?.messages.at(-1));
    return `The scripted model ${problem}: it has ${turns.length} and got ${requests.length} requests.${last ? ` The last message was ${last}` : ''}`;
  }
}

/** A model that gives these replies in order, and records what it was asked. */
export function scriptedModel(turns: readonly ScriptedTurn[], settings?: ModelSettings): ScriptedModel {
  return new ScriptedModel(turns, settings);
}
