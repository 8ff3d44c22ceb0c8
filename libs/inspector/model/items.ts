import type { CallStatus, CallTrace, ClientOutcome, Usage, Verdict } from '../library.js';
import type { RunModel } from './run-model.js';

interface Span {
  id: string;
  turn: number;
  start?: number;
  end?: number;
}

export interface CallModel extends Span, Partial<Omit<ClientOutcome, 'status'>>, Omit<CallTrace, 'retries'> {
  kind: 'call';
  /** One that has `started_early` is a read that the model's unfinished reply asks for. A workflow is `under_way` from its first step to its last. */
  status: CallStatus | 'queued' | 'running' | 'started_early' | 'under_way';
  tool: string;
  step?: string;
  effect?: string;
  workflow?: string;
  undoes?: string;
  isUndone?: boolean;
  element?: { of: string; index: number };
  /** A `forEach` that has been replaced by its calls. */
  isExpanded?: boolean;
  dependsOn: string[];
  plannedAt: number;
  parkedAt?: number;
  decidedAt?: number;
  waitsOn?: 'approval' | 'settle' | 'client' | 'child';
  /** The run of a sub-assistant. */
  child?: RunModel;
  needsOther?: boolean;
  expiresAt?: number;
  decision?: Verdict;
  retries: NonNullable<CallTrace['retries']>;
  args?: unknown;
  /** Its arguments, or its plan, as the model wrote them. */
  written?: string;
  progress?: unknown;
  /** Why it was `unknown`. It stays once the call has been settled. */
  doubt?: string;
}

export interface TurnModel extends Span {
  kind: 'turn';
  status: 'running' | 'ok' | 'failed' | 'stopped';
  firstTokenAt?: number;
  text: string;
  reasoning: string;
  /** The run's own until then, without the system prompt or earlier runs. */
  messages: unknown[];
  /** The requests that really left, if the page was following the run at the time. */
  tries: { model: string; body: string; error?: string }[];
  reply?: unknown;
  written?: Record<string, string>;
  usage?: Usage;
}

export type Item = CallModel | TurnModel;
