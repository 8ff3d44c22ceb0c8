import { RUN_PLAN } from '../../tools/options.js';
import { CALL_LOADED, SEARCH_TOOLS } from '../../tools/search/built-ins.js';
import type { Shortlist } from '../../tools/search/shortlist.js';
import type { Tool } from '../../tools/tool.js';
import { type Message, textOf } from '../../types/messages.js';

/** Only the user's messages of the latest such stretch are ranked, which bounds the work for a long chat. */
const STRETCH = 32;

/** The tools to describe at each message, by its index. It follows from the messages alone, so every request agrees. */
async function laterTools(shortlist: Shortlist, messages: readonly Message[]): Promise<Map<number, Tool[]>> {
  const asked = messages.flatMap(({ role }, at) => (role === 'user' ? at : []));
  const from = asked[Math.floor((asked.length - 1) / STRETCH) * STRETCH] ?? 0;
  let reply: Message | undefined;
  const wanted = await Promise.all(
    messages.slice(from).map(async (message, index) => {
      if (message.role === 'assistant') reply = message;
      if (message.role === 'tool') return [...shortlist.withPrerequisites(namesAfter(message, reply))];
      const at = from + index;
      return message.role === 'user' ? shortlist.forFollowUp(messages.slice(Math.max(0, at - 1), at + 1)) : [];
    }),
  );

  const later = new Map<number, Tool[]>();
  let described = new Set<Tool>();
  for (const [index, tools] of wanted.entries()) {
    const needed = tools.filter((tool) => !shortlist.listedTools.has(tool));
    const fresh = needed.filter((tool) => !described.has(tool));
    if (fresh.length === 0) continue;
    // Dropping all the older ones at once costs the cache one miss, where dropping a few would cost one each time.
    const isFull = described.size + fresh.length > shortlist.mostDescribed;
    if (isFull) {
      later.clear();
      described = new Set();
    }
    later.set(from + index, isFull ? needed : fresh);
    for (const tool of needed) described.add(tool);
  }
  shortlist.described = described;
  return later;
}

/** What a search has loaded, and any tool that the model has called without having been shown it. */
function namesAfter(answer: Message & { role: 'tool' }, reply: Message | undefined): string[] {
  const calls = (reply?.role === 'assistant' && reply.tool_calls) || [];
  const { name = '', arguments: args = '' } = calls.find(({ id }) => id === answer.tool_call_id)?.function ?? {};
  const called = name === RUN_PLAN ? Array.from(args.matchAll(/"tool"\s*:\s*"([^"]+)"/g), ([, step]) => step!) : [name];
  const loaded = called.includes(SEARCH_TOOLS) && /"loaded":\[([^\]]*)/.exec(textOf(answer.content))?.[1];
  return called.concat((loaded && loaded.match(/[^",]+/g)) || []);
}

/** Describes the tools that the list lacks where they became of use: before a user's message, or after a result. */
export async function withLaterTools(shortlist: Shortlist, messages: readonly Message[]): Promise<Message[]> {
  const later = await laterTools(shortlist, messages);
  return messages.flatMap((message, at): Message | Message[] => {
    if (!later.has(at)) return message;
    const schemas = JSON.stringify(later.get(at)!.map(({ forModel }) => forModel.function));
    const text = `(Loaded tools, to call through ${CALL_LOADED}: ${schemas})`;
    if (message.role !== 'tool') return [{ role: 'user', content: text }, message];
    const { content } = message;
    return {
      ...message,
      content: Array.isArray(content) ? [...content, { type: 'text', text }] : `${content}\n${text}`,
    };
  });
}
