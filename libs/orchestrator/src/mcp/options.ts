import type { Tool } from '@modelcontextprotocol/client';
import { type RemoteHeaders, remoteHeadersRule } from '../remote/headers.js';
import { SOURCE_RULES, type SourceOptions } from '../remote/source.js';
import type { ToolContext } from '../types/tool-context.js';
import { aBoolean, aListOf, aName, anHttpUrl, anObject, aString, type Rule, shape } from '../util/check-options.js';

interface Common extends SourceOptions<Tool> {
  /** Believe the server's read-only and idempotent hints. Without this, each of its tools is a `write`. */
  trusted?: boolean;
}

export type McpSource = Common &
  (
    | { command: string; args?: string[]; env?: Record<string, string>; cwd?: string }
    | {
        url: string;
        /** A function gets `undefined` when the tools are listed. */ headers?: RemoteHeaders<ToolContext | undefined>;
      }
  );

export interface McpClientOptions {
  /** By a key, which is also the `group` of that server's tools. */
  servers: Record<string, McpSource>;
}

const COMMON = { trusted: aBoolean, ...SOURCE_RULES };
const overHttp = shape({ url: anHttpUrl, headers: remoteHeadersRule, ...COMMON });
const overStdio = shape({ command: aName, args: aListOf(aString), env: anObject, cwd: aName, ...COMMON }, ['command']);

const someServers: Rule = (servers, place) => {
  anObject(servers, place);
  for (const [key, source] of Object.entries(servers as object))
    (source?.url === undefined ? overStdio : overHttp)(source, `${place}.${key}`);
};

export const checkClientOptions = shape({ servers: someServers }, ['servers']);
