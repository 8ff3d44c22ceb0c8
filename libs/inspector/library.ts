// What the page takes from the library: its declared types, and words that every client shows alike.
export type { CallTrace } from '../orchestrator/src/types/call-trace.js';
export type { JsonObject } from '../orchestrator/src/util/json.js';
export type { FoundRun, PastDecision, PendingApproval, RunSummary, StatsRow } from '../orchestrator/src/types/lists.js';
export type {
  CallStatus,
  Decision,
  LimitName,
  RunStatus,
  Unresolved,
  Usage,
  Verdict,
} from '../orchestrator/src/types/run.js';
export type { ClientOutcome, ClientRun } from '../orchestrator/src/http/client-events.js';
export type * from '../orchestrator/src/http/inspector/inspector-types.js';
export { suspicionInWords } from '../orchestrator/src/types/suspicion.js';
