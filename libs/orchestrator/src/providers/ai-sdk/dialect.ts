import type { SchemaDemands } from '../portable-schema.js';

export type ProviderOptions = Record<string, Record<string, unknown>>;

/** Where one provider package differs from another. */
export interface Dialect extends SchemaDemands {
  version: 'v2' | 'v3' | 'v4';
  /** Whose signatures these are. They hold across the models of one maker on one platform. */
  signer: string;
  /** Otherwise the package would write a result's image out as JSON text. */
  takesToolImages: boolean;
  /** Google's needs an image's exact type, and Bedrock its bytes. */
  takesImageAddresses: boolean;
  cacheMark?: ProviderOptions;
  /** Bedrock's package cannot mark a tool, so only a mark on the system prompt lets chats share them. */
  marksTools: boolean;
  /** The user has turned on Anthropic's own moving mark. */
  marksHistoryItself: boolean;
}

/** Bedrock refuses a request with cache marks for these. */
const HAS_NO_CACHE = /claude-(?:v2|instant|3-(?:haiku|sonnet|opus|5-sonnet))/;

export function dialectOf(
  {
    specificationVersion: version,
    provider,
    modelId,
  }: { specificationVersion: Dialect['version']; provider: string; modelId: string },
  { cache, providerOptions }: { cache?: boolean; providerOptions?: ProviderOptions },
): Dialect {
  // An inference profile's name does not tell its model.
  const isClaude = /anthropic|claude/i.test(`${provider} ${modelId}`) || (cache === true && modelId.startsWith('arn:'));
  const isBedrock = provider === 'amazon-bedrock';
  const own = providerOptions?.anthropic?.cacheControl;
  const mark: ProviderOptions = isBedrock
    ? { bedrock: { cachePoint: { type: 'default' } } }
    : { anthropic: { cacheControl: own ?? { type: 'ephemeral' } } };
  return {
    version,
    // Behind a gateway or on Bedrock, the start of the name is the real maker.
    signer: `${provider} ${/^[\w-]+(?=\/)|(?<=^|\.)[a-z]+(?=\.[a-z]+[-\d])/.exec(modelId)?.[0] ?? ''}`.trim(),
    plainFields: isClaude,
    takesToolImages:
      /^(?:anthropic|google)\b|\.anthropic\b|\.responses$/.test(provider) || (isBedrock && /claude|nova/.test(modelId)),
    takesImageAddresses: !isBedrock && !/^google|^vertex/.test(provider),
    cacheMark: isClaude && (cache ?? !(isBedrock && HAS_NO_CACHE.test(modelId))) ? mark : undefined,
    marksTools: !isBedrock,
    marksHistoryItself: own !== undefined,
  };
}

/** Otherwise the Responses API keeps each reply and is sent only its id, and a conversation fails once that has expired. */
export function withoutStoring(provider: string, options: ProviderOptions | undefined): ProviderOptions | undefined {
  const [, name] = /^(openai|azure)\.responses$/.exec(provider) ?? [];
  if (!name) return options;
  return { ...options, [name]: { store: false, ...(options?.[name] ?? options?.openai) } };
}
