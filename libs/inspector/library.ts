// The library's declared types, of which the page takes no code.
export type { CallTrace } from '../orchestrator/src/core/call-trace.js';
export type { JsonObject } from '../orchestrator/src/core/json.js';
export type { PastDecision, PendingApproval, RunSummary } from '../orchestrator/src/core/lists.js';
export type {
  CallStatus,
  Decision,
  LimitName,
  RunStatus,
  Unresolved,
  Usage,
  Verdict,
} from '../orchestrator/src/core/run.js';
export type { ClientOutcome, ClientRun } from '../orchestrator/src/http/client-events.js';
export type * from '../orchestrator/src/http/inspector/inspector-types.js';
