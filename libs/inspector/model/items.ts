import type { CallStatus, CallTrace, ClientOutcome, OfferedTool, Usage, Verdict } from '../library.js';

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
  waitsOn?: 'approval' | 'settle' | 'client';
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
  /** Without `tools`, the messages are rebuilt from a stored run, which has no system prompt or earlier runs. */
  messages: unknown[];
  tools?: OfferedTool[];
  reply?: unknown;
  written?: Record<string, string>;
  usage?: Usage;
}

export type Item = CallModel | TurnModel;
