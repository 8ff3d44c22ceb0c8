import type { Exclude } from 'class-transformer';
import type { Effect } from './effects.js';
import type { Approval, Call, WaitingOn } from './run.js';
/** A call's place in the graph. */
export interface PlannedCall {
  id: string;
  turn: number;
  tool: string;
  effect: Effect;
  step?: string;
  /** The id of the plan that this is a step of. */
  plan?: string;
  /** A write only because its server's word that it reads is not trusted. No operator is asked about it. */
  claimsToRead?: true;
  /** It is never taken for a repeat. */
  repeatable?: true;
  /** Its result comes by `settle()`. */
  deferred?: true;
  providerCallId?: string;
  added?: true;
  /** A step that stands for one call for each element of a list. Once `expanded`, it is no call itself. */
  forEach?: true;
  element?: Call['element'];
  /** The step whose `when`, `forEach` or workflow gave rise to this call. */
  parent?: string;
  workflow?: Call['workflow'];
  /** The fields of its result that go to the model, or into its workflow's result. */
  show?: string[];
  /** It is a step of a program's atomic plan. */
  inAtomicPlan?: true;
  undoes?: Call['undoes'];
  bound?: Call['bound'];
  content?: Call['content'];
  dependsOn: string[];
  layer: number;
}

export interface ApprovalWait extends Omit<Approval, 'callId' | 'tool' | 'args'> {
  on: 'approval';
}

/** Why a call has no outcome yet, although nothing is running for it. */
export type Waiting =
  | ApprovalWait
  | {
      on: Exclude<WaitingOn, 'approval'>;
      expiresAt?: number;
      needsOther?: undefined;
      mayRepeat?: undefined;
      because?: undefined;
    };
