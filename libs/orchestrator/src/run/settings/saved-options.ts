import { randomUUID } from 'node:crypto';
import { isChatModel, type ModelOverride } from '../../model/model-options.js';
import type { ModelOptions } from '../../model/model.js';
import { permissionsOf } from '../../tools/permissions.js';
import { withoutUndefined } from '../../util/json.js';
import { digestOf } from '../../util/portable-names.js';
import type { RunSettings } from '../active-run.js';
import type { OwnOptions } from '../run-factory.js';
import type { SavedOptions } from '../state/facts.js';
import type { RunState } from '../state/state.js';
import type { RunOptions } from './options.js';

const objectIds = new WeakMap<object, string>();

export function saveOptions(runId: string, options: RunOptions, settings: RunSettings): SavedOptions {
  const { system, model, limits = {}, output, conversationId } = options;
  return {
    assistant: settings.assistant,
    system,
    permissions: permissionsOf(options),
    limits: mapLimits(withoutUndefined(limits), Infinity, null),
    deadlineMs: settings.assistant === undefined ? undefined : settings.limits.deadlineMs,
    // A stored reply must compile to the same steps again, so this one does not follow later changes.
    plans: settings.plans,
    ...(model && (isStorable(model) ? { model } : { unsavedModel: { digest: digestOfModel(runId, model) } })),
    output: output && settings.output!.schema,
    conversationId,
  };
}

/** `model` stands in for one that could not be saved. */
export function restoreOptions({ started, permissions }: RunState, model: ModelOverride | undefined): OwnOptions {
  const { system, plans, output, limits, unsavedModel, model: saved } = started!.options;
  return {
    system,
    plans,
    output,
    permissions,
    limits: mapLimits(limits, null, Infinity),
    model: unsavedModel ? model : saved,
  };
}

/** JSON has no `Infinity`. */
function mapLimits<T>(limits: object, from: unknown, to: T): Record<string, number | T> {
  return Object.fromEntries(Object.entries(limits).map(([name, limit]) => [name, limit === from ? to : limit]));
}

/** A model with a key or code in it cannot be stored. An address can hold a key too. */
function isStorable(model: ModelOverride): model is Partial<ModelOptions> {
  if (isChatModel(model)) return false;
  const isSecret = model.apiKey || model.headers || model.fetch || /[?@]/.test(`${model.baseURL} ${model.proxy}`);
  return !isSecret && (!model.fallback || isStorable(model.fallback));
}

/** Equal for models that send a conversation to the same places, with the same keys. Code is equal only to itself. */
export function digestOfModel(runId: string, model: ModelOverride): string {
  if (isChatModel(model)) return idOfCode(model);
  const { baseURL, name, apiKey, api, params, headers, proxy, fetch, fallback } = model;
  const server = [
    baseURL?.replace(/\/$/, ''),
    apiKey?.trim(),
    api,
    proxy,
    fetch && idOfCode(fetch),
    ...(headers ? [headers] : []),
  ];
  return digestOf(JSON.stringify([runId, server, name, params, fallback && digestOfModel(runId, fallback)]), 32);
}

function idOfCode(code: object): string {
  if (!objectIds.has(code)) objectIds.set(code, randomUUID());
  return objectIds.get(code)!;
}
