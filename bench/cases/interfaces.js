// The CPU of a run through each interface that users call, against the fastest peer that has such an interface.
import { OURS, race } from '../support/race.js';

const RUN_TOOLS = ['runTools', 'contenders/run-tools'];
const PIPED = ['runTools and the same pipe', 'interfaces/decorated#peer'];
const UI_STREAM = ["the AI SDK's UI stream", 'interfaces/http#peer'];
const PAIRS = [
  ['registered tools', 'contenders/ours', ...RUN_TOOLS],
  ['the same, as writes', 'interfaces/service#withWrites', ...RUN_TOOLS],
  ['the same, with three hooks', 'interfaces/service#withHooks', ...RUN_TOOLS],
  ['a provider with a DTO, a guard and a pipe', 'interfaces/decorated#provider', ...PIPED],
  ['the same, request-scoped', 'interfaces/decorated#requestScoped', ...PIPED],
  ['the same, as a route', 'interfaces/decorated#route', ...PIPED],
  ['POST /runs', 'interfaces/http#runs', ...UI_STREAM],
  ['the OpenAI route', 'interfaces/http#completions', ...UI_STREAM],
  ['useChat', 'interfaces/http#chat', ...UI_STREAM],
  ['an AI SDK model', 'interfaces/service#withAiSdkModel', 'the AI SDK', 'contenders/ai-sdk'],
  ['OpenAPI tools', 'interfaces/openapi', 'runTools and fetch', 'interfaces/openapi#peer'],
  ["an MCP server's tools", 'interfaces/mcp#client', "runTools and the MCP SDK's client", 'interfaces/mcp#clientPeer'],
  ['serving MCP', 'interfaces/mcp#server', "the MCP SDK's server", 'interfaces/mcp#serverPeer'],
];
const TIMING = { warmUp: { forMs: 6_000 }, leadIn: { forMs: 500 }, round: { forMs: 1_000 }, rounds: 3 };

export async function interfaces(mock) {
  const rows = [];
  for (const [label, ours, against, theirs] of PAIRS.filter(([name]) =>
    new RegExp(process.env.ONLY ?? '').test(name),
  )) {
    for (const size of ['small', 'large']) {
      const { [OURS]: own, peer } = await race(mock, size, { [OURS]: ours, peer: theirs }, TIMING);
      rows.push({ label: `${label}, ${size}: CPU ms`, ours: own.cpuMs, against, theirs: peer.cpuMs });
    }
  }
  return rows;
}
