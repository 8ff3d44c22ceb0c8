import { KEEP_ALIVE, type ModelCall, type ModelEvent, type Reply, replyTooLarge } from '../../model/model.js';
import { ModelError } from '../../types/errors.js';
import type { Usage } from '../../types/run.js';
import { isObject, withoutUndefined } from '../../util/json.js';
import { argumentText } from '../argument-text.js';
import { checkFinish, isTruncated } from '../finish-reason.js';
import { ThinkingFilter, type ThinkingHabit } from '../thinking.js';
import type { ProviderOptions } from './dialect.js';
import type { KeptPart } from './prompt.js';

/** The fields that are used of the parts of a provider's stream. */
interface StreamPart {
  type: string;
  id?: string;
  delta?: string;
  toolCallId?: string;
  toolName?: string;
  input?: string;
  providerExecuted?: boolean;
  providerMetadata?: ProviderOptions;
  finishReason?: string | { unified: string; raw?: string };
  usage?: Record<string, any>;
  error?: unknown;
}

const isCommentary = ({ providerMetadata = {} }: StreamPart): boolean =>
  Object.values(providerMetadata).some((one) => one?.phase === 'commentary');

/** The provider's own summary of the prompt. It may quote results that the user must not see. */
const isCompaction = (metadata: ProviderOptions = {}): boolean =>
  Object.values(metadata).some((one) => one?.type === 'compaction');

/** Builds one reply from the parts of a provider's stream. */
export class PartsReader {
  private readonly content: ThinkingFilter;
  private readonly parts: KeptPart[] = [];
  /** The reasoning and the commentary that are being written, by kind and id. */
  private readonly open = new Map<string, KeptPart & { text: string }>();
  private textPlace?: KeptPart;
  /** In the order they began, which their indexes have promised to the reads that started early. */
  private readonly calls: (ModelCall & { place: KeptPart })[] = [];
  private readonly openCalls = new Map<string | undefined, number>();
  private end?: StreamPart;
  private bytes = 0;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    habit: ThinkingHabit,
    private readonly maxBytes: number,
  ) {
    this.content = new ThinkingFilter(emit, habit);
  }

  add(part: StreamPart): void {
    const { type, delta = '' } = part;
    if (type === 'error') throw part.error;
    if (delta && (this.bytes += Buffer.byteLength(delta)) > this.maxBytes) throw replyTooLarge(this.maxBytes);
    if (type === 'finish') this.end = part;
    else if (type.startsWith('text-')) this.addText(part);
    else if (type.startsWith('reasoning-') && type !== 'reasoning-file') this.addAside('reasoning', part);
    else if (type === 'tool-call' || type.startsWith('tool-input-')) this.addToCall(part);
    // Pings do not count: a gateway can send them for a model that hangs.
    if (type !== 'ping') this.emit(KEEP_ALIVE);
  }

  finish(): Reply {
    const { finishReason, usage: counts, providerMetadata } = this.end ?? {};
    const { unified, raw } =
      typeof finishReason === 'object' ? finishReason : { unified: finishReason, raw: undefined };
    if (!unified || unified === 'unknown' || (unified === 'other' && !raw && typeof finishReason === 'object'))
      throw new ModelError('model_bad_reply', "The model's reply stopped before it was finished.");
    const text = this.content.finish();
    const reply = {
      text,
      usage: counts && usageOf(withCacheCounted(counts, providerMetadata)),
      hasCalls: this.calls.length > 0,
    };
    // `other` is the AI SDK's word for a reason that it does not know.
    const [own, common] = [raw, unified === 'other' ? undefined : unified].map(
      (reason) => reason && checkFinish(reason, reply),
    );
    const truncated = isTruncated(own === 'cut off' ? own : common || own || 'unknown', () =>
      this.calls.map((call) => call.arguments),
    );
    const calls = this.calls.map(({ id, name, arguments: args }, index, all) => ({
      id,
      name,
      arguments: argumentText([args], truncated && index === all.length - 1),
    }));
    const isPlain = this.parts.every(({ isPlace, providerOptions }) => isPlace && !providerOptions);
    return {
      type: 'reply',
      text,
      calls,
      truncated,
      usage: reply.usage,
      ...this.content.doubt,
      providerData: isPlain ? undefined : { parts: this.parts },
    };
  }

  private addText(part: StreamPart): void {
    if (isCommentary(part) || isCompaction(part.providerMetadata) || this.open.has(`text ${part.id}`))
      return this.addAside('text', part);
    if (!this.textPlace) this.parts.push((this.textPlace = { type: 'text', isPlace: true }));
    keepMetadata(this.textPlace, part);
    if (part.delta) this.content.add(part.delta);
  }

  private addAside(type: 'reasoning' | 'text', part: StreamPart): void {
    const key = `${type} ${part.id}`;
    let kept = this.open.get(key);
    if (!kept) {
      this.parts.push((kept = { type, text: '' }));
      this.open.set(key, kept);
    }
    keepMetadata(kept, part);
    if (part.type.endsWith('-end')) this.open.delete(key);
    if (!part.delta) return;
    kept.text += part.delta;
    if (isCompaction(kept.providerOptions)) return;
    this.content.noteReasoning();
    this.emit({ type: 'reasoning_delta', text: part.delta });
  }

  private addToCall(part: StreamPart): void {
    const { type, toolCallId, id = toolCallId, toolName, delta, input } = part;
    // The provider runs its own tools, such as a web search.
    if (part.providerExecuted) return;
    let index = this.openCalls.get(id);
    if (index === undefined) {
      if (toolName === undefined) return;
      const place: KeptPart = { type: 'tool-call', isPlace: true };
      this.parts.push(place);
      this.openCalls.set(id, (index = this.calls.push({ id, name: toolName, arguments: '', place }) - 1));
    }
    const call = this.calls[index]!;
    keepMetadata(call.place, part);
    const piece = delta ?? (call.arguments ? undefined : input);
    if (piece) this.emit({ type: 'call_delta', index, name: call.name, arguments: piece });
    call.arguments = input ?? call.arguments + (delta ?? '');
    if (type === 'tool-call') this.openCalls.delete(id);
  }
}

/** A signature can come with any piece of its part. */
function keepMetadata(kept: KeptPart, { providerMetadata }: StreamPart): void {
  for (const [provider, fields] of Object.entries(providerMetadata ?? {})) {
    (kept.providerOptions ??= {})[provider] = { ...kept.providerOptions[provider], ...withoutUndefined(fields) };
  }
}

/** In AI SDK 5, the input of Anthropic and Bedrock is without what was read from the cache or written to it. */
function withCacheCounted(
  counts: Record<string, any>,
  { anthropic, bedrock }: Record<string, any> = {},
): Record<string, any> {
  const { inputTokens, outputTokens, cachedInputTokens: cacheRead = 0, reasoningTokens } = counts;
  if (typeof inputTokens !== 'number' || !(anthropic ?? bedrock ?? cacheRead > inputTokens)) return counts;
  const cacheWrite = anthropic?.cacheCreationInputTokens ?? bedrock?.usage?.cacheWriteInputTokens ?? 0;
  return {
    inputTokens: { total: inputTokens + cacheRead + cacheWrite, cacheRead, cacheWrite },
    outputTokens,
    reasoningTokens,
  };
}

/** AI SDK 5 has flat counts. `undefined` if the server reported none. */
function usageOf({
  inputTokens: input,
  outputTokens: output,
  totalTokens,
  cachedInputTokens,
  reasoningTokens,
}: Record<string, any>): Usage | undefined {
  const [inputTokens = 0, outputTokens = 0] = [input, output].map(
    (count): number | undefined => (isObject(count) ? count.total : count) ?? undefined,
  );
  if (inputTokens + outputTokens === 0) return undefined;
  return withoutUndefined({
    inputTokens,
    // Google's package for 5 counts reasoning only in the total.
    outputTokens: Math.max(outputTokens, (totalTokens ?? 0) - inputTokens),
    totalTokens: totalTokens ?? inputTokens + outputTokens,
    cachedTokens: input?.cacheRead ?? cachedInputTokens,
    cacheWriteTokens: input?.cacheWrite,
    reasoningTokens: output?.reasoning ?? reasoningTokens,
  });
}
