export { memoryStore } from '../stores/memory/memory-store.js';
export {
  callsTool,
  runsPlan,
  ScriptedModel,
  scriptedModel,
  type ScriptedReply,
  type ScriptedTurn,
} from './scripted-model.js';
