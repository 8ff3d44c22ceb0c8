import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/server';
import { pickFields } from '../plan/evaluate/show.js';
import type { PlanStep } from '../plan/parse/syntax.js';
import { writesNote } from '../prompt/summary.js';
import { parseKeepingIds, withExactIds } from '../remote/json.js';
import { isTextType, textOfBase64 } from '../types/attachments.js';
import { ToolError } from '../types/errors.js';
import { type Call, isParked, type Run } from '../types/run.js';
import { canonicalJson } from '../util/canonical-json.js';
import { isObject, isPlainObject, parseOrUndefined } from '../util/json.js';

/** A tool's result that reaches an MCP client as these blocks, such as an image, and not as JSON text. */
export function mcpContent(blocks: ContentBlock[]): { mcpContent: ContentBlock[] } {
  return { mcpContent: blocks };
}

export const refusal = (text: string): CallToolResult => ({ isError: true, content: [{ type: 'text', text }] });

function success(value: unknown): CallToolResult {
  const text = typeof value === 'string' ? value : JSON.stringify(value ?? null);
  return { content: [{ type: 'text', text }], ...(isObject(value) && { structuredContent: value }) };
}

const isDoneWrite = ({ idempotencyKey, status }: Call): boolean => !!idempotencyKey && status === 'ok';

function waiting({ id, approvals, calls }: Run): string {
  const done = writesNote(calls.filter(isDoneWrite));
  const state =
    approvals.length > 0
      ? `Not ${done ? 'finished' : 'run'} yet: it waits for a person's approval`
      : 'Started, and its result is still to come';
  return `${state}, in run ${id}. Do not send it again. ${done}`.trim();
}

/** The answer to a run of one call. */
export function callResult(run: Run): CallToolResult {
  if (isParked(run.status)) return refusal(waiting(run));
  const { status, result, error, fromFallback, mayBePartial } = run.calls.at(-1)!;
  if (status === 'unknown')
    return refusal(
      `It may or may not have taken effect. Check with a read: for ten minutes, the same call is refused. ${error?.message}`,
    );
  if (status === 'fallback' || fromFallback)
    return success({ status: 'fallback', note: 'This is not real data.', result });
  if (mayBePartial) return refusal(`${error?.message} Part of the call may have taken effect.`);
  if (status !== 'ok') return refusal(error?.message ?? status);
  if (error) return success({ status, error, result });
  const content = result?.mcpContent ?? result?.toolContent;
  if (!Array.isArray(content)) return success(result);
  const { mcpContent: _blocks, toolContent: _parts, ...fields } = result;
  return { content, ...(Object.keys(fields).length > 0 && { structuredContent: fields }) };
}

export function planResult(run: Run, steps: unknown): CallToolResult {
  const shows = new Map((Array.isArray(steps) ? (steps as PlanStep[]) : []).map(({ id, show }) => [id, show]));
  const entryFor = ({ step, element, tool, status, result, error }: Call): object => {
    const show = shows.get(step);
    const shown =
      !Array.isArray(show) || result === undefined
        ? result
        : show.length
          ? pickFields(result, show.map(String)).shown
          : undefined;
    return { id: step, index: element?.index, tool, status, result: shown, error };
  };
  const note = isParked(run.status) ? waiting(run) : undefined;
  return success(
    JSON.parse(
      JSON.stringify({
        status: run.status,
        note,
        steps: run.calls.filter(({ added, workflow }) => !added && !workflow).map(entryFor),
      }),
    ),
  );
}

/** Another server's result, as a value that references can read. */
export function valueOf({ isError, content: blocks, structuredContent }: CallToolResult): unknown {
  const content = Array.isArray(blocks) ? blocks.filter((block) => isObject(block)).map(withBlobAsText) : [];
  const texts = content.flatMap((block) => (block.type === 'text' ? [block.text] : []));
  const text = texts.join('\n');
  if (isError) throw new ToolError(text || 'The MCP server reported an error.');
  if (structuredContent !== undefined && structuredContent !== null)
    return withOtherContent(structuredContent, content, withExactIds(structuredContent, texts));
  if (texts.length < content.length) return mcpContent(content);
  return /^\s*[[{]/.test(text) ? parseKeepingIds(text) : text;
}

function withBlobAsText(block: ContentBlock): ContentBlock {
  if (block.type !== 'resource' || !isObject(block.resource) || !('blob' in block.resource)) return block;
  const { blob, ...resource } = block.resource;

  const text = isTextType(String(resource.mimeType)) ? textOfBase64(blob) : undefined;
  return text === undefined ? block : { ...block, resource: { ...resource, text } };
}

/** `content` is meant to repeat the structured result, but may be the document itself, of which that is only the metadata. */
function withOtherContent(structured: unknown, content: ContentBlock[], exact: unknown): unknown {
  const whole = canonicalJson(structured);
  const isRepeat = (block: ContentBlock): boolean =>
    block.type === 'text' &&
    [canonicalJson(parseOrUndefined(block.text) ?? block.text), JSON.stringify(block.text)].some((json) =>
      whole.includes(json),
    );
  const others = content.filter((block) => !isRepeat(block));
  if (others.length === 0) return exact;
  return { ...(isPlainObject(exact) ? exact : { result: exact }), ...mcpContent(others) };
}
