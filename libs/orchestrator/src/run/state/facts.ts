import type { Edit } from '../../features/approval/edit-arguments.js';
import type { HistorySummary } from '../../features/conversation/history-summary.js';
import type { Evidence } from '../../features/injection-guard/evidence.js';
import type { SavedPattern } from '../../features/privacy/patterns.js';
import type { UnknownWrite } from '../../features/writes/ledger/unknown-writes.js';
import type { ModelCall, ModelOptions } from '../../model/model.js';
import type { Author } from '../../plan/parse/references.js';
import type { JsonSchema } from '../../schema/validator.js';
import type { ToolPermissions } from '../../tools/permissions.js';
import {
  type CallRecord,
  type Fingerprints,
  type KeptWhileParked,
  type ResolvedCall,
  threadOf,
} from '../../types/call-record.js';
import type { CallTrace } from '../../types/call-trace.js';
import type { Stops } from '../../types/lists.js';
import type { AssistantMessage, Message, ToolMessage } from '../../types/messages.js';
import type { Owner } from '../../types/owner.js';
import type { PlannedCall, Waiting } from '../../types/planned-call.js';
import type { Limits, Outcome, Run, RunUser, Usage, Verdict } from '../../types/run.js';
import type { Json } from '../../util/json.js';

// The stored format, which only the engine reads. Callers get `RunEvent`s. See `store/format.ts` before changing one.

export const FACTS_VERSION = 3;

export type Ending = Pick<Run, 'status' | 'text' | 'output' | 'limit' | 'error'> & {
  /** Of a reply that no `replied` fact holds. */
  usage?: Usage;
};

/** A run's own options, which it needs to go on in another process. They hold no credential. */
export interface SavedOptions {
  /** The rest is worked out from this name, each time that the run goes on. */
  assistant?: string;
  system?: string;
  permissions: ToolPermissions[];
  /** `null` is no limit. */
  limits: Partial<Record<keyof Limits, number | null>>;
  /** Its assistant's at its start, for when an assistant that depends on the owner cannot be worked out. */
  deadlineMs?: number;
  plans: boolean;
  model?: Partial<ModelOptions>;
  /** In the place of a model that has a key or code in it. Format 1 kept no digest. */
  unsavedModel?: { digest?: string };
  conversationId?: string;
  output?: JsonSchema;
}

/** Where a run's question stands in a client's chat. */
export interface ChatPlace {
  id?: string;
  messageId?: string;
  /** The position of an earlier run for the same message. This one replaces it, and all that followed it. */
  rewindsTo?: number;
}

/** A request without a name, which other requests may be equal to. */
export interface Twin {
  /** Of its owner, its address and its body. */
  digest: string;
  /** What its client says. A `first try` is no retry of a request that is still connected, and a `new` one is no retry at all. */
  is?: 'retry' | 'first try' | 'new';
}

export interface Started {
  type: 'started';
  version: number;
  input: Message[];
  /** What `runPlan()` was given. */
  plan?: Json;
  /** Whose syntax its plan has, or the replies of its model if that is not a model's. */
  author?: Author['is'];
  /** The writes that the input shows as `unknown`. */
  unknownWrites?: UnknownWrite[];
  /** Of a child run: the id of the run that called it. */
  parent?: string;
  /** The HTTP route that it came by. */
  route?: string;
  chat?: ChatPlace;
  twin?: Twin;
  /** The earlier run of the same request, whose place it takes. */
  retryOf?: string;
  userId?: RunUser['id'];
  tenant?: string;
  /** The names of the user's other fields, if there is no `loadUser` to bring those back. */
  userFields?: string[];
  options: SavedOptions;
  /** For the injection guard: what its input comes to. */
  evidence?: Evidence;
  /** The key of its placeholders, unless its conversation has one. */
  salt?: string;
  /** What was private in it, for an auditor's view. */
  patterns?: SavedPattern[];
  /** It was stored before a late outcome could start an undo, so an operator may have seen to its writes by hand. */
  neverUndoesLate?: true;
  /** It was stored before `Run.messages` listed the `unknown` writes. */
  listsNoUnknownWrites?: true;
}

export interface Replied {
  type: 'replied';
  turn: number;
  message: AssistantMessage;
  /** The calls as the model wrote them, if the message had to change any. */
  written?: ModelCall[];
  truncated?: true;
  /** The summary at `maxTurns`. It is no turn, and its calls do not run. */
  summary?: true;
  usage?: Usage;
}

export type Decided = { type: 'decided'; id: string; edit?: Edit } & Omit<Verdict, 'args'>;

/** What happened in a run, as JSON. Folding the facts gives the run. */
export type Fact =
  | Started
  | Replied
  | Decided
  | {
      type: 'resumed';
      /** They narrow the run's from here on. */
      permissions?: ToolPermissions[];
      /** Its user has sent a new message, which need not wait for this run. */
      isPassed?: true;
      /** That message has cancelled some of its calls. */
      givesWay?: true;
    }
  | {
      type: 'paused';
      /** Stand in for the answers that are still to come. */
      messages: ToolMessage[];
      /** How many of the run's settlements its facts hold. */
      settlementsSeen?: number;
      /** In a conversation: the writes whose turn has not come. */
      heldWrites?: Fingerprints[];
      /** By the ids of the calls that wait for approval. */
      stops?: Record<string, Stops>;
    }
  | ({ type: 'call_planned' } & PlannedCall)
  | ({ type: 'call_parked'; id: string; tool: string; waiting: Waiting } & KeptWhileParked & ResolvedCall)
  // A read that started early has times of its own, which are before those of its facts.
  | ({
      type: 'call_started';
      id: string;
      tool: string;
      key: string;
      token?: string;
      process?: string;
      startedAt?: number;
    } & ResolvedCall)
  | ({
      type: 'call_settled';
      id: string;
      tool: string;
      outcome: Outcome;
      endedAt?: number;
      bytes?: number;
      trace?: CallTrace;
      /** Of an `unknown` write. */
      token?: string;
      /** A late `settle()` gives a call a second such fact. */
      answeredBy?: CallRecord['answeredBy'];
      startsUndo?: true;
    } & ResolvedCall)
  | { type: 'expanded'; id: string; items?: Json[]; dependsOn: string[]; layer: number }
  // A workflow's steps have been planned.
  | ({ type: 'workflow_started'; id: string; isAtomic?: true; dependsOn: string[]; layer: number } & ResolvedCall)
  | { type: 'joined'; id: string; outcome: Omit<Outcome, 'result'> }
  | { type: 'answered'; turn: number; messages: ToolMessage[] }
  | { type: 'answer_refused'; correction: string }
  | ({ type: 'history_summarised'; usage?: Usage } & HistorySummary)
  // The tools that the user's first `messages` call for.
  | { type: 'intent_named'; tools: string[]; messages: number; usage?: Usage }
  // Of a run that one of its tools has started.
  | { type: 'usage_added'; usage: Usage }
  // The owner has steered the run. `mail` is the token of the mail that brought it.
  | { type: 'message_added'; text: string; mail?: string }
  // Those messages are in the history from here on.
  | { type: 'messages_shown' }
  // A child run notes the private values in its answer, which its parent's patterns may not find.
  | ({ type: 'ended'; privateValues?: string[] } & Ending);

export type Stamped<T> = T & { runId: string; /** Epoch milliseconds. */ at: number };

/** A child run's facts are kept among those of its root. Each has the id of the call that started that child, or its own call's id does. */
export const threadOfFact = (fact: Fact & { thread?: string }): string | undefined =>
  fact.thread ?? ('id' in fact ? threadOf(fact.id) : undefined);

/** Changes the fact itself: facts have too many shapes for a copy to be cheap. */
export function stamp(fact: Fact, runId: string): Stamped<Fact> {
  const stamped = fact as Stamped<Fact>;
  stamped.runId = runId;
  stamped.at = Date.now();
  return stamped;
}

export const ownerOfRun = ({ userId, tenant }: Started): Owner => ({ userId: userId?.toString(), tenant });
