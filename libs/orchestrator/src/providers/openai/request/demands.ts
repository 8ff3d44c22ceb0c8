import type { SchemaDemands } from '../../portable-schema.js';

/** What one server turned out to need, beyond the rules that fit them all. */
export interface Demands extends SchemaDemands {
  noStreamOptions?: boolean;
  noEncryptedReasoning?: boolean;
  noReasoning?: boolean;
  reasoningPlaceholder?: boolean;
  signaturePlaceholder?: boolean;
  shortIds?: boolean;
  shortCallLists?: boolean;
  /** One system message at most, at the start, and then the user's first. */
  strictRoles?: boolean;
}

/** The first that matches a refusal, and is not met yet, is tried. */
const COMPLAINTS: [keyof Demands, RegExp][] = [
  ['noStreamOptions', /stream_options/],
  ['plainFields', /property keys should match/i],
  ['noAdditionalProperties', /additional_?properties/i],
  [
    'strictRoles',
    /roles must alternate|system message must be|(?:start|begin) with a user|first message must|unexpected role/i,
  ],
  ['noEncryptedReasoning', /encrypted[ _]content/i],
  ['signaturePlaceholder', /thought[ _]?signature/i],
  [
    'reasoningPlaceholder',
    /reasoning_content.{0,80}(?:passed back|missing|required)|(?:missing|requires?).{0,40}reasoning_content/i,
  ],
  [
    'noReasoning',
    /(?:reasoning_content|reasoning_details|extra_content|ThinkChunk|\Wreasoning['"`])(?!.{0,80}(?:passed back|missing))/,
  ],
  ['shortCallLists', /tool_calls.{0,40}too long/i],
  ['shortIds', /(?:tool[ _]?(?:call|use)|call)[ _.`]*ids?\b|tool_calls\[\d+\]\.id/i],
];

export function knownDemands(hostname: string, name: string): Demands {
  return {
    plainFields: /claude/i.test(name),
    reasoningPlaceholder: /(?:^|\.)(?:deepseek|moonshot|kimi)\.\w+$/.test(hostname),
    signaturePlaceholder: hostname.endsWith('.googleapis.com'),
    noStreamOptions: hostname.endsWith('.mistral.ai'),
  };
}

/** The demands that answer this refusal, if it asks for something that can be given. */
export function adapt(demands: Demands, complaint: string): Demands | undefined {
  const [demand] = COMPLAINTS.find(([name, pattern]) => !demands[name] && pattern.test(complaint)) ?? [];
  return demand && { ...demands, [demand]: true };
}
