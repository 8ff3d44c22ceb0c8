import type { CallTrace, ModelTry } from '../../types/call-trace.js';
import type { Effect } from '../../types/effects.js';
import type { Message } from '../../types/messages.js';
import type { Run, UnknownCall } from '../../types/run.js';
import type { Json, JsonObject } from '../../util/json.js';
import type { ClientEvent } from '../client-events.js';

// What the inspector's routes send. The page is compiled against this file.

export interface Setup {
  /** The server's clock, in epoch milliseconds. */
  now: number;
  userId?: string;
  tenant?: string;
  /** There is a store, and the user has an id to own runs by. */
  keepsRuns: boolean;
  hasModel: boolean;
  hasPlans: boolean;
  isOperator: boolean;
  isAuditor: boolean;
  crossesTenants: boolean;
  /** The one that answers unless another is chosen. */
  assistant?: string;
  assistants: readonly string[];
  samples: Record<string, unknown>;
}

export interface OfferedTool {
  name: string;
  description: string;
  parameters: object;
}

export interface ToolEntry {
  name: string;
  effect: Effect;
  group?: string;
  /** As a model is offered it, before any changes for its provider. */
  offered: OfferedTool;
  returns?: object;
  dependsOn: readonly object[];
  needsApproval: boolean;
  breaker: string;
  /** Of a breaker with a `key`: the circuits that are not closed. Only an operator gets their keys. */
  circuits?: { key?: string; state: string }[];
}

export interface UnknownEntry extends Omit<UnknownCall, 'token'> {
  ownerId?: string;
  error?: string;
  /** Epoch milliseconds. */
  at?: number;
}

/** What the inspector gets as well, in an event of the same type. */
export interface InspectorDetails {
  started: { input: Message[]; plan?: Json; assistant?: string; ownerId?: string; tenant?: string };
  asking: { turn: number };
  model_tried: ModelTry;
  replied: {
    message: Message;
    /** The arguments of its calls as the model wrote them, by the id of the call or plan that each became. */
    written: Record<string, string>;
  };
  answered: { messages: Message[] };
  call_planned: { effect: Effect };
  call_settled: { args: JsonObject; trace?: CallTrace };
  ended: { error?: Run['error'] };
}

type OfType<Type, Event = ClientEvent> = Event extends { type: infer Own }
  ? Type extends Own
    ? Omit<Event, 'type'>
    : never
  : never;
type OrNothing<T> = [T] extends [never] ? unknown : T;

export type InspectorEvent =
  | {
      [Type in ClientEvent['type'] | keyof InspectorDetails]: { type: Type; at: number; runId?: string } & OrNothing<
        OfType<Type>
      > &
        (Type extends keyof InspectorDetails ? InspectorDetails[Type] : unknown);
    }[ClientEvent['type'] | keyof InspectorDetails]
  | { type: 'error'; error: { code: string; message: string } };
