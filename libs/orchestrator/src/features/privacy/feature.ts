import { hash, randomUUID } from 'node:crypto';
import type { RunFeature } from '../../run/feature.js';
import { historyOf } from '../../run/state/view.js';
import { CallFailure } from '../../types/errors.js';
import { textOf } from '../../types/messages.js';
import { forEachLeaf } from '../../util/json.js';
import { maskedExchange } from './exchange.js';
import { maskMessage } from './mask-messages.js';
import { Masks } from './masks.js';
import { savedForm } from './patterns.js';
import { unissuedIn } from './restore.js';
import { hasPrivateValues, masksOf } from './run-masks.js';
const SECRET = randomUUID();

export const privacy: RunFeature = {
  // For a search of the tools that no run makes.
  configure({ private: patterns, toolset }) {
    if (patterns?.length) toolset.mask = (text) => new Masks(SECRET).addPatterns(patterns).mask(text);
  },

  // A caller who keeps the history begins each input alike. Its placeholders then stay, and so does the provider's cache.
  onCreate({ settings }, started) {
    const { tenant, userId, options, input } = started;
    if (!hasPrivateValues(settings)) return;
    started.patterns = settings.private?.map(savedForm);
    const chat = [
      SECRET,
      tenant,
      userId,
      options.conversationId,
      textOf(input.find(({ role }) => role === 'user')?.content),
    ];
    started.salt = hash('sha256', JSON.stringify(chat), 'base64url').slice(0, 22);
  },

  beforeTurns(run) {
    if (masksOf(run)) run.settings.toolset.mask = (text) => masksOf(run)!.mask(text);
  },

  aroundRequest(run, exchange, next) {
    const masks = masksOf(run);
    return masks ? maskedExchange(masks, exchange, next) : next(exchange);
  },

  faultOf(run, call) {
    const masks = masksOf(run);
    const unissued = masks && unissuedIn(masks, call.arguments);
    const advice = 'Copy a placeholder exactly as it was shown, or ask the user for the value.';
    return unissued
      ? new CallFailure('invalid_arguments', `${unissued} stands for no value of this conversation. ${advice}`)
      : undefined;
  },

  privacyTest: (run) =>
    run.root.privacy &&
    ((value) => {
      const masks = masksOf(run)!;
      let isPrivate = false;
      forEachLeaf(value, (leaf) => (isPrivate ||= masks.isPrivate(leaf)));
      return isPrivate;
    }),

  beforeRecord(run, fact) {
    if (fact.type === 'ended' && run.parent) fact.privateValues = masksOf(run)?.valuesIn(fact.text);
  },

  onMemory(run, memory) {
    const masks = masksOf(run);
    if (!masks) return;
    // Its last results may have been in no request, and a part of a value is known only beside the whole result.
    // It keeps every value in its own messages, since the run that first met one may be deleted before it.
    masks.isAdopting = true;
    for (const message of historyOf(run.state)) maskMessage(masks, message);
    masks.isAdopting = false;
    // Later runs read no further back than a summary, and not at all in the run that some news is of.
    memory.privateValues = masks.toLeave(!!(memory.summary ?? memory.news));
  },
};
