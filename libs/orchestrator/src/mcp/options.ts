import type { Tool } from '@modelcontextprotocol/client';
import {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  anHttpUrl,
  anObject,
  aString,
  type Rule,
  shape,
} from '../core/check-options.js';
import type { ToolDefinition } from '../tools/registry.js';

interface Common {
  /** Believe the server's read-only and idempotent hints. Without this, each of its tools is a `write`. */
  trusted?: boolean;
  /** Put before each tool's name. Default: the server's key and `_`. */
  prefix?: string;
  /** Changes how a tool is registered, such as its `effect`, `approval` or `resilience`. `false` leaves it out. */
  configure?: (tool: Tool) => Partial<Omit<ToolDefinition, 'handler' | 'name'>> | false | undefined;
}

export type McpSource = Common &
  (
    | { command: string; args?: string[]; env?: Record<string, string>; cwd?: string }
    | { url: string; headers?: Record<string, string> }
  );

export interface McpClientOptions {
  /** By a key, which is also the `group` of that server's tools. */
  servers: Record<string, McpSource>;
}

const COMMON = { trusted: aBoolean, prefix: aString, configure: aFunction };
const overHttp = shape({ url: anHttpUrl, headers: anObject, ...COMMON });
const overStdio = shape({ command: aName, args: aListOf(aString), env: anObject, cwd: aName, ...COMMON }, ['command']);

const someServers: Rule = (servers, place) => {
  anObject(servers, place);
  for (const [key, source] of Object.entries(servers as object))
    (source?.url === undefined ? overStdio : overHttp)(source, `${place}.${key}`);
};

export const checkClientOptions = shape({ servers: someServers }, ['servers']);
