import type { OpenAITool } from '../model/model.js';
import { shapeOf } from '../schema/inspect.js';
import { parsePath, type ValuePath } from '../schema/path/parse.js';
import { shapeAt, shapeOfAll } from '../schema/path/shape-at.js';
import type { JsonSchema } from '../schema/validator.js';
import { EFFECTS } from '../types/effects.js';
import { CallFailure, ConfigurationError } from '../types/errors.js';
import { filterKeys, ownValue, setOwn } from '../util/json.js';
import { listOf } from '../util/text.js';
import type { Dependency } from './options.js';
import type { Tool, ToolSpec, UnlinkedTool } from './tool.js';

export interface Binding {
  parameter: string;
  source: 'result' | 'args';
  path: ValuePath;
  /** For error messages. */
  text: string;
}

/** One `@DependsOn`, joined to the tool it names. */
export interface Link {
  tool: Tool;
  bindings: Binding[];
  /** The other tool is a read that this one binds from, so the model gives its arguments here. */
  lends: boolean;
}

/** What a tool's `@DependsOn` rules make of it. */
export interface Links {
  links: Link[];
  /** The tool's own parameters, without the bound ones and with the lent ones. */
  offered: JsonSchema;
  /** Each lent parameter, and the tool whose own parameter it is. */
  lent: Map<string, string>;
  boundNames: Set<string>;
  /** The tool as a model's request holds it. */
  forModel: OpenAITool;
  /** A tool that this one depends on has been unregistered, so it cannot run. */
  missing?: string;
  /** Of a workflow: the tools of its steps. */
  stepTools?: Tool[];
}

/** Gives the test of whether a schema has a field of some name, at any depth. */
export function fieldTestOf(schema: JsonSchema): (name: string) => boolean {
  const text = JSON.stringify(schema);
  return (name) => text.includes(`${JSON.stringify(name)}:{`);
}

export const fieldNamesOf = (schema: JsonSchema): string[] => Object.keys(schema.properties ?? {});

/** `alias` is the name that the model is given. `find` gives the tools that this one depends on, already linked. */
export function linkTool(unlinked: UnlinkedTool, alias: string, find: (name: string) => Tool | undefined): Tool {
  const { spec } = unlinked;
  const links: Link[] = [];
  let missing: string | undefined;
  for (const dependency of spec.dependsOn) {
    const tool = find(dependency.tool);
    missing ??= tool ? tool.missing : dependency.tool;
    if (!tool) continue;
    const bindings = parseBindings(spec, dependency, tool, (problem) => wiring(spec, problem));
    links.push({ tool, bindings, lends: EFFECTS[tool.spec.effect].isSpeculative && bindings.length > 0 });
  }

  const stepTools = unlinked.workflow?.toolNames.flatMap((name) => {
    const tool = find(name);
    missing ??= tool ? tool.missing : name;
    return tool ?? [];
  });
  // It cannot be known before the steps' tools are.
  if (stepTools) spec.effect = stepTools.some((tool) => EFFECTS[tool.spec.effect].isWrite) ? 'write' : 'read';

  const boundNames = new Set<string>();
  for (const parameter of spec.dependsOn.flatMap(({ bindings = {} }) => Object.keys(bindings))) {
    if (boundNames.has(parameter)) throw wiring(spec, `binds "${parameter}" twice. Keep one of the bindings.`);
    boundNames.add(parameter);
  }

  const { offered, lent } = offeredSchema(spec, links, boundNames);
  const forModel: OpenAITool = {
    type: 'function',
    function: { name: alias, description: describeTool(spec, alias, links), parameters: offered },
  };
  return { ...unlinked, links, offered, lent, boundNames, forModel, missing, stepTools };
}

export function wiring(spec: ToolSpec, problem: string): ConfigurationError {
  return new ConfigurationError(`Tool "${spec.name}" (${spec.origin}) ${problem}`);
}

/** `spec` is the tool whose parameters are bound, and `other` the one whose call they are read from. */
export function parseBindings(
  spec: ToolSpec,
  { bindings = {} }: Dependency,
  other: Tool,
  refuse: (problem: string) => ConfigurationError,
): Binding[] {
  return Object.entries(bindings).map(([parameter, expression]) => {
    const fault = (problem: string): ConfigurationError =>
      refuse(`binds "${parameter}" to '${expression}', but ${problem}.`);
    if (!ownValue(spec.parameters.properties, parameter)) {
      throw fault(`"${spec.name}" has no such parameter. Its parameters are: ${listOf(fieldNamesOf(spec.parameters))}`);
    }
    const [, source, path = ''] = /^(result|args)([.[].*)?$/.exec(expression) ?? [];
    if (source !== 'result' && source !== 'args') throw fault(`a binding reads 'result.<path>' or 'args.<path>'`);

    const argument = source === 'args' ? /^\.([^.[]+)/.exec(path)?.[1] : undefined;
    const known = new Set([...fieldNamesOf(other.spec.parameters), ...other.lent.keys()]);
    if (argument !== undefined && !known.has(argument)) {
      throw fault(`the parameters of "${other.spec.name}" are: ${listOf(known)}`);
    }
    try {
      const parsed = parsePath(path);
      if (source === 'result') shapeAt(shapeOfAll(other.spec.returns), parsed);
      return { parameter, source, path: parsed, text: `${other.spec.name}.${expression}` };
    } catch (error) {
      throw error instanceof CallFailure ? fault(error.message) : error;
    }
  });
}

function offeredSchema(spec: ToolSpec, links: Link[], boundNames: Set<string>): Pick<Tool, 'offered' | 'lent'> {
  const lent = new Map<string, string>();
  if (boundNames.size === 0) return { offered: spec.parameters, lent };

  const kept = filterKeys(spec.parameters.properties ?? {}, (name) => !boundNames.has(name));
  const properties: Record<string, JsonSchema> = {};
  const required = new Set<string>();
  const definitions = { ...spec.parameters.$defs };
  for (const { tool: lender } of links.filter((link) => link.lends)) {
    for (const [name, field] of Object.entries(portableFields(lender, definitions))) {
      const owner = lender.lent.get(name) ?? lender.spec.name;
      if (Object.hasOwn(kept, name)) {
        throw wiring(
          spec,
          `has a parameter "${name}", and "${lender.spec.name}" lends it one of that name. ` +
            `Bind it ({ ${name}: 'args.${name}' }), or rename one of them.`,
        );
      }
      if ((lent.get(name) ?? owner) !== owner) {
        throw wiring(spec, `is lent "${name}" by both "${lent.get(name)}" and "${owner}". Rename one of them.`);
      }
      lent.set(name, owner);
      setOwn(properties, name, field);
      if (lender.offered.required?.includes(name)) required.add(name);
    }
  }
  for (const name of spec.parameters.required ?? []) if (!boundNames.has(name)) required.add(name);

  const offered: JsonSchema = { ...spec.parameters, properties: { ...properties, ...kept }, required: [...required] };
  if (required.size === 0) delete offered.required;
  if (Object.keys(definitions).length > 0) offered.$defs = definitions;
  return { offered, lent };
}

/** The lender's fields, with any `$ref` pointed at a copy of its schema in `definitions`. */
function portableFields(lender: Tool, definitions: Record<string, JsonSchema>): Record<string, JsonSchema> {
  const text = JSON.stringify(lender.offered);
  if (!text.includes('"$ref":"#')) return lender.offered.properties ?? {};
  const key = `lent${Object.keys(definitions).length}`;
  definitions[key] = JSON.parse(text.replaceAll('"$ref":"#', () => `"$ref":"#/$defs/${key}`)) as JsonSchema;
  return definitions[key].properties ?? {};
}

/** A prerequisite that the engine adds by itself is none of the model's business. */
export function canBeAdded({ spec, offered }: Tool): boolean {
  return EFFECTS[spec.effect].isSpeculative && !offered.required?.length;
}

function describeTool(spec: ToolSpec, alias: string, links: Link[]): string {
  const first = links
    .filter(({ lends, tool }) => !lends && !canBeAdded(tool))
    .map(({ tool }) => tool.forModel.function.name);
  const notes = [
    ...(alias === spec.name.replaceAll('.', '_') ? [] : [`Also called ${spec.name}`]),
    ...(first.length ? [`Call ${first.join(' and ')} too, in this reply or before.`] : []),
    ...(spec.returns ? [`Returns ${shapeOf(spec.returns)}`] : []),
  ];
  return [spec.description, ...notes].join('\n');
}
