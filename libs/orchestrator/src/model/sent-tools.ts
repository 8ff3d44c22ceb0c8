import type { OpenAITool } from './model.js';

/** Each tool as a provider was last sent it, for the inspector. Many providers need changes to a schema. */
export const lastSentForms = new WeakMap<OpenAITool, OpenAITool['function']>();
