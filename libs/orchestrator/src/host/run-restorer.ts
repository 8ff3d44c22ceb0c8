import { Inject, Injectable } from '@nestjs/common';
import type { ModelOverride } from '../model/model-options.js';
import { missingModel } from '../model/models.js';
import { isBusinessError } from '../policies/classify-error.js';
import type { RunSettings } from '../run/active-run.js';
import { callsWhenCancelled } from '../run/features.js';
import { RunFactory } from '../run/run-factory.js';
import { Assistants, type ResolvedAssistant } from '../run/settings/assistants.js';
import type { RunDefaults, RunOptions } from '../run/settings/options.js';
import { type Asker, Owners } from '../run/settings/owners.js';
import { digestOfModel, restoreOptions } from '../run/settings/saved-options.js';
import type { Started } from '../run/state/facts.js';
import type { RunState } from '../run/state/state.js';
import type { StoredRun } from '../store/store-access.js';
import { permissionsOf, type ToolPermissions } from '../tools/permissions.js';
import { CallFailure, ConfigurationError, ModelError, RefusalError } from '../types/errors.js';
import { isOwnedBy } from '../types/owner.js';
import type { Limits } from '../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import type { Caller } from '../types/tool-context.js';
import { pick } from '../util/json.js';
import { StopSignal } from '../util/stop-signal.js';
import { messageOf, quote } from '../util/text.js';
import { HandOver } from './hand-over.js';
import { fieldsBesideId, loadOwner } from './owner.js';

const MODEL_FIX =
  'Give the run an assistant that has the model: that is worked out again for the owner, on any instance.';

/** Why a stored run is being taken up. */
export type Purpose =
  /** Someone has answered its calls, and waits for what follows. `options` are theirs. */
  | { for: 'resume'; asker: Asker; options: Pick<RunOptions, 'model' | 'assistant' | 'tools' | 'groups'> }
  /** Nobody waits for it. `model` is its own, if that could not be stored and is still at hand. */
  | { for: 'background'; model?: ModelOverride }
  /** It only settles what is open. */
  | { for: 'cancel' | 'deadline' };

export interface Restored {
  /** What the owner may use now. */
  narrowing: ToolPermissions[];
  settingsOf: (state: RunState) => RunSettings;
}

/** Works out again, for the owner, all of a stored run that the store does not keep. It changes nothing. */
@Injectable()
export class RunRestorer {
  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) readonly defaults: RunDefaults,
    readonly owners: Owners,
    private readonly assistants: Assistants,
    private readonly factory: RunFactory,
    private readonly handOver: HandOver,
  ) {}

  /** What the store must keep, so that a user's lost fields can be told from those that they never had. */
  userFieldsOf({ caller: { user } }: RunSettings): string[] | undefined {
    return user && !this.defaults.loadUser ? fieldsBesideId(user) : undefined;
  }

  /** Throws if a new background run could not work its assistant out once it is stored. */
  async checkRestorable(started: Started, stop: StopSignal): Promise<void> {
    if (!this.defaults.loadUser)
      await this.assistantOf(started, await loadOwner(started, { tenant: started.tenant }, this, stop), stop);
  }

  /** A resume that could not go through is refused here, before anything is decided or run. */
  async restore(stored: StoredRun, purpose: Purpose, stop: StopSignal): Promise<Restored> {
    const { header, state } = stored;
    const started = state.started!;
    if (purpose.for === 'cancel' && callsWhenCancelled(state))
      return this.restore(stored, { for: 'background' }, new StopSignal());
    if (purpose.for !== 'background' && purpose.for !== 'resume') return this.withoutOwner(started);

    const caller = await loadOwner(started, header, this, stop);
    if (purpose.for === 'background') {
      const lost = `The run's own model has a key or code that is not stored, and was lost with its process. ${MODEL_FIX}`;
      try {
        const restored = this.restored(
          caller,
          await this.assistantOf(started, caller, stop),
          purpose.model ?? missingModel(lost),
        );
        restored.settingsOf(state);
        return restored;
      } catch (error) {
        // Anything else, such as a database that is away, may pass, and the run is tried again.
        if (!(error instanceof ConfigurationError) && !isBusinessError(error)) throw error;
        return this.restored(caller, { ...standIn(started, messageOf(error)), tools: [] }, undefined);
      }
    }

    const { asker, options } = purpose;
    const isOwner = isOwnedBy(header, asker);
    // This replica only saves the answers, and one that has the assistant goes on from them.
    const { assistant: name, unsavedModel } = started.options;
    const isForOthers =
      name !== undefined && !this.assistants.has(name) && !unsavedModel && !!this.handOver.lackingFor(state);
    const assistant = isForOthers
      ? standIn(started, 'The run goes on elsewhere.')
      : await this.assistantOf(started, caller, stop);
    const restored = this.restored(
      caller,
      assistant,
      options.model,
      isOwner ? await this.currentPermissions(started, purpose, stop) : [],
    );
    if (started.plan === undefined && !isForOthers) checkModel(state, options.model, isOwner, restored);
    return restored;
  }

  /** As far as they can be known without the run's owner. */
  limitsOf(state: RunState): Limits {
    return this.withoutOwner(state.started!).settingsOf(state).limits;
  }

  msLeftOf(state: RunState): number {
    return this.limitsOf(state).deadlineMs - state.activeMs;
  }

  private withoutOwner(started: Started): Restored {
    const limits = this.assistants.fixedLimitsOf(started.options.assistant) ?? pick(started.options, ['deadlineMs']);
    return this.restored(
      { tenant: started.tenant, identity: 'gone' },
      { ...standIn(started, 'The run has stopped.'), limits },
      undefined,
    );
  }

  private restored(
    caller: Caller,
    assistant: ResolvedAssistant,
    model: ModelOverride | undefined,
    narrowing: ToolPermissions[] = [],
  ): Restored {
    return {
      narrowing,
      settingsOf: (state) => {
        const own = restoreOptions(state, model);
        return this.factory.join(caller, assistant, {
          ...own,
          model: assistant.isStandIn ? undefined : own.model,
          permissions: [...own.permissions, ...narrowing],
        });
      },
    };
  }

  private async assistantOf(
    started: Started,
    { user, identity }: Caller,
    stop: StopSignal,
  ): Promise<ResolvedAssistant> {
    const name = this.assistants.nameFor(started.options.assistant);
    if (identity === 'gone' && this.assistants.readsUser(name))
      return { ...standIn(started, "The run's owner no longer exists."), tools: [] };
    return this.assistants.resolve(name, user, stop).catch((error: unknown) => {
      if (!(error instanceof CallFailure) || error.code !== 'forbidden') throw error;
      throw new ConfigurationError(`The assistant ${quote(name!)} cannot be worked out. ${error.message}`);
    });
  }

  /** The owner's own `tools` and `groups`, and those of the assistant that they would be given now. */
  private async currentPermissions(
    started: Started,
    { asker: { user }, options }: Extract<Purpose, { for: 'resume' }>,
    stop: StopSignal,
  ): Promise<ToolPermissions[]> {
    const isOther = options.assistant !== undefined && options.assistant !== started.options.assistant;
    return [options, isOther ? await this.assistants.resolve(options.assistant, user, stop) : {}].flatMap(
      permissionsOf,
    );
  }
}

/** In the place of an assistant that cannot be had. Its run settles its calls, and fails when it has to ask. */
function standIn({ options }: Started, reason: string): ResolvedAssistant {
  return { name: options.assistant, hooks: [], model: missingModel(reason), isStandIn: true };
}

/** Another user's model would get the owner's messages, and that user's key would pay for it. */
function checkModel(state: RunState, given: ModelOverride | undefined, isOwner: boolean, restored: Restored): void {
  const { unsavedModel } = state.started!.options;
  if (unsavedModel && !given) {
    throw new ModelError(
      'model_not_configured',
      `Nothing was decided: the run's own model has a key or code that is not stored. Pass it as "model" to resume(). ${MODEL_FIX}`,
    );
  }
  const model = restored.settingsOf(state).buildModel(state.calls);
  if (!unsavedModel || isOwner) return;
  // Format 1 kept no digest, but its replies say which server wrote them.
  const isSame =
    unsavedModel.digest === undefined
      ? model.info?.provider === state.reply?.message.origin?.provider
      : unsavedModel.digest === digestOfModel(state.id, given!);
  if (!isSame)
    throw new RefusalError(
      'not_allowed',
      `Nothing was decided: the run has a model of its own, and the approver's is another. ${MODEL_FIX}`,
    );
}
