import { isTrue } from '../schema/foreign/keywords.js';
import { followRefs, type Located, SchemaReader } from '../schema/foreign/reader.js';
import type { JsonSchema } from '../schema/validator.js';
import { isObject, pick, setOwn } from '../util/json.js';
import { cut, messageOf } from '../util/text.js';
import { type Body, JSON_TYPE, withBody } from './body.js';
import type { Document } from './document.js';
import type { OpenApiTool } from './options.js';
import { forQuery } from './query-schema.js';
import { type Encoding, leavesItsPlace } from './styles.js';

const METHODS = ['get', 'head', 'post', 'put', 'patch', 'delete', 'options'];
const MOST_DESCRIPTION_CHARS = 1_000;

export interface Parameter extends Encoding {
  /** In the request. */
  name: string;
  /** In the tool's arguments. */
  argument: string;
  in: 'path' | 'query';
}

/** All that is needed to make a request from a tool's arguments. */
export interface RequestLayout {
  method: string;
  path: string;
  parameters: Parameter[];
  body?: Body;
  idempotencyHeader?: { name: string; schema: JsonSchema };
}

export interface ApiOperation extends Omit<OpenApiTool, 'name'> {
  /** Its tool's name, without the prefix. */
  id: string;
  returns?: JsonSchema;
  route: RequestLayout;
}

/** The document's operations, each as a tool or with the reason why it cannot be one. */
export function* operationsOf(document: Document): Generator<ApiOperation | { id: string; reason: string }> {
  const reader = new OperationReader(document);
  const { value, file } = document.root;
  const ids = new Set<string>();
  for (const [path, written] of Object.entries(value.paths ?? {}).filter(([key]) => !key.startsWith('x-'))) {
    const item = reader.objectAt({ value: written, file });
    if (!item) yield { id: path, reason: 'its reference leads nowhere' };
    for (const method of METHODS.filter((one) => isObject(item?.value[one]))) {
      const wanted = idOfOperation(item!.value[method], method, path);
      let id = wanted;
      for (let n = 2; ids.has(id); n++) id = `${wanted}_${n}`;
      ids.add(id);
      try {
        yield { id, ...reader.read(method.toUpperCase(), path, item!) };
      } catch (error) {
        yield { id, reason: messageOf(error) };
      }
    }
  }
}

function idOfOperation({ operationId }: { operationId?: unknown }, method: string, path: string): string {
  const plain = (text: string): string => text.replace(/[^\p{L}\p{N}_.-]+/gu, '_').replace(/^_+|_+$/g, '');
  return plain(typeof operationId === 'string' ? operationId : '') || plain(method + path);
}

type Part = Located & { value: Record<string, any> };

class OperationReader {
  private readonly requests: SchemaReader;
  private readonly results: SchemaReader;

  constructor(private readonly document: Document) {
    this.requests = new SchemaReader(document.resolve, 'readOnly');
    this.results = new SchemaReader(document.resolve, 'writeOnly');
  }

  objectAt(located: Located): Part | undefined {
    const found = followRefs(this.document.resolve, located);
    return isObject(found?.value) ? (found as Part) : undefined;
  }

  read(method: string, written: string, item: Part): Omit<ApiOperation, 'id'> {
    const { file } = item;
    const operation = item.value[method.toLowerCase()];
    // Documents tell two operations on one path apart by a fragment.
    const path = written.replace(/#.*/s, '').replace(/^\/?/, '/');
    if (leavesItsPlace(path)) throw new Error('its path has a "." or ".." segment');
    const declared = this.parametersOf([item.value.parameters, operation.parameters], file, path);
    const { parameters, fields } = this.argumentsOf(declared);
    const isRead = method === 'GET' || method === 'HEAD';
    if (isRead && isTrue(operation.requestBody?.required))
      throw new Error(`it needs a body, which a ${method} cannot have`);
    const request = isRead ? undefined : this.objectAt({ value: operation.requestBody, file });
    if (!isRead && operation.requestBody && !request) throw new Error("its body's reference leads nowhere");
    const { body, schema = fields } = (request && withBody(fields, request, this.requests)) ?? {};

    const header = declared.find(({ value }) => value.in === 'header' && /^(?:x-)?idempotency-key$/i.test(value.name));
    const idempotencyHeader = header && {
      name: header.value.name.toLowerCase(),
      schema: this.requests.follow(this.schemaOf(header)),
    };
    const words = new Set(
      [operation.summary, operation.description].filter((text) => typeof text === 'string' && text.trim()),
    );
    return {
      operationId: operation.operationId,
      method,
      path: written,
      tags: Array.isArray(operation.tags) ? operation.tags : [],
      description: cut([...words].join('\n').trim() || `${method} ${path}`, MOST_DESCRIPTION_CHARS),
      effect: isRead ? 'read' : header ? 'idempotent-write' : 'write',
      parameters: this.requests.complete(schema),
      returns: this.returnsOf(operation.responses, file),
      route: { method, path, parameters, body, idempotencyHeader },
    };
  }

  /** An operation's own replace those of its path. A name in the path that nothing declares is text. */
  private parametersOf(lists: unknown[], file: string | undefined, path: string): Part[] {
    const inPath = Array.from(path.matchAll(/\{([^}]+)\}/g), ([, name]) => name);
    const implied = inPath.map((name) => ({ name, in: 'path', schema: { type: 'string' } }));
    const all = [implied, ...lists]
      .flatMap((list) => (Array.isArray(list) ? list : []))
      .flatMap((value) => this.objectAt({ value, file }) ?? []);
    const usable = all.filter(
      ({ value }) => typeof value.name === 'string' && (value.in !== 'path' || inPath.includes(value.name)),
    );
    return [...new Map(usable.map((one) => [`${one.value.in} ${one.value.name}`, one])).values()];
  }

  private argumentsOf(declared: Part[]): { parameters: Parameter[]; fields: JsonSchema } {
    const properties: Record<string, JsonSchema> = {};
    const required: string[] = [];
    const parameters = declared
      .filter(({ value }) => value.in === 'path' || value.in === 'query')
      .map((one): Parameter => {
        const { name, in: place, description, style, explode, content } = one.value;
        const argument = Object.hasOwn(properties, name) ? `${name}_${place}` : name;
        setOwn(properties, argument, {
          ...(place === 'query' && !content ? forQuery(this.schemaOf(one), this.requests) : this.schemaOf(one)),
          ...(typeof description === 'string' && { description }),
        });
        if (place === 'path' || isTrue(one.value.required)) required.push(argument);
        const isJson = Object.keys(content ?? {}).some((type) => JSON_TYPE.test(type));
        return {
          name,
          argument,
          in: place,
          style,
          explode: explode === undefined ? undefined : isTrue(explode),
          isJson,
        };
      });
    return { parameters, fields: { type: 'object', properties, required, additionalProperties: false } };
  }

  /** Some documents put a parameter's `type` beside its name, as Swagger 2.0 did. */
  private schemaOf({ value, file }: Part): JsonSchema {
    const [media] = Object.values<any>(value.content ?? {});
    return this.requests.read({ value: value.schema ?? media?.schema ?? pick(value, ['type', 'enum', 'items']), file });
  }

  private returnsOf(responses: unknown, file: string | undefined): JsonSchema | undefined {
    const successes = Object.entries(isObject(responses) ? responses : {}).filter(([status]) => status.startsWith('2'));
    const schemas = successes.flatMap(([, value]): JsonSchema[] => {
      const response = this.objectAt({ value, file });
      const [, media] = Object.entries<any>(response?.value.content ?? {}).find(([type]) => JSON_TYPE.test(type)) ?? [];
      return media?.schema ? [this.results.read({ value: media.schema, file: response!.file })] : [];
    });
    return schemas.length > 0
      ? this.results.complete(schemas.length === 1 ? schemas[0]! : { anyOf: schemas })
      : undefined;
  }
}
