export type { ContractTest } from './contract.js';
export { memoryStore } from './memory-store.js';
export { modelContract, type ModelScenario } from './model-contract.js';
export {
  callsTool,
  runsPlan,
  ScriptedModel,
  scriptedModel,
  type ScriptedReply,
  type ScriptedTurn,
} from './scripted-model.js';
export { storeContract } from './store-contract.js';
export { type EvalCase, type RecordedCall, toCase } from '../features/evaluation/to-case.js';
export { type EvalReport, evaluate, type EvaluateOptions, formatReport } from './evaluate.js';
