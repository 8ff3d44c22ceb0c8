export { memoryStore } from '../store/memory/memory-store.js';
export type { ContractTest } from './contract.js';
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
