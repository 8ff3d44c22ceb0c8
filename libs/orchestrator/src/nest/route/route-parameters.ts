import { plainToInstance } from 'class-transformer';
import { dtoValidator } from '../../schema/dto/dto-validator.js';
import { type SwaggerField, swaggerNotesOf } from '../../schema/dto/swagger.js';
import { asQueryText, inTransformsForm } from '../../schema/dto/text-forms.js';
import type { DtoClass, JsonSchema, Problem, Validator } from '../../schema/validator.js';
import { isPlainObject, type JsonObject, ownValue, plainCopy, setOwn } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { settingsOfPipe } from '../pipes.js';
import { flatArguments, LIST_BODY } from '../request/piped-arguments.js';
import type { NestParameter, Source } from '../tool-host.js';
import type { HttpRoute } from './http-route.js';
import { describeParameter, readingOf } from './parameter-schema.js';
import { MOST_QUERY_VALUES, queryPairsOf } from './query.js';
import type { SwaggerParameter } from './swagger-operation.js';

/** A call's arguments where a request would have them. */
export interface PlacedArguments {
  params: Record<string, unknown>;
  query: Record<string, unknown>;
  body: unknown;
}

interface RouteField {
  source: Source;
  schema: JsonSchema;
  isRequired: boolean;
  /** It is the whole body, which is a list. */
  isWhole?: boolean;
}

const WITHOUT_BODY = /^(?:GET|HEAD|DELETE)$/;
const PLACES = { param: 'the path', query: 'the query', body: 'the body' };

/** Joins a route's path, query and body into one flat object of parameters, and takes a call's arguments apart again. */
export class RouteParameters {
  private readonly fields = new Map<string, RouteField>();
  private readonly dtos: (NestParameter & {
    kind: Source;
    dto: DtoClass;
    isTransformed: boolean;
    unpiped?: Validator;
  })[] = [];
  private readonly $defs: Record<string, JsonSchema> = {};
  /** Where the fields go that only the tool's `parameters` option names. */
  private rest!: Source;
  private readonly untyped = new Set<Source>();

  constructor(
    private readonly route: HttpRoute,
    private readonly parameters: readonly NestParameter[],
    private readonly documented: readonly SwaggerParameter[],
    /** The global, class and method ones. */
    private readonly pipes: readonly object[],
  ) {}

  /** `given` is from the tool's `parameters`. Most rules are left to the route's pipes, which run after its guards. */
  createValidator(given: Validator | undefined): Validator {
    for (const source of ['param', 'query', 'body'] as const) this.read(source, given !== undefined);
    const names = [...this.fields.keys()];
    const required = names.filter((name) => this.fields.get(name)!.isRequired);
    const schema = given?.schema ?? {
      type: 'object',
      properties: Object.fromEntries(names.map((name) => [name, this.fields.get(name)!.schema])),
      ...(required.length > 0 && { required }),
      additionalProperties: false,
      ...(Object.keys(this.$defs).length > 0 && { $defs: this.$defs }),
    };
    const lacking = required.find((name) => !ownValue(schema.properties, name));
    if (lacking) throw new Error(`"parameters" lacks ${quote(lacking)}, which the route needs`);

    const unplaced = Object.keys(schema.properties ?? {}).find((name) => !this.fields.has(name));
    if (unplaced && this.untyped.size > 1)
      throw new Error(
        `${quote(unplaced)} could be in the query or in the body. Type one of them as a DTO, or name the query's with @ApiQuery()`,
      );
    this.rest = [...this.untyped][0] ?? (WITHOUT_BODY.test(this.route.verb) ? 'query' : 'body');

    const unpiped = this.dtos.filter((one) => one.unpiped);
    return {
      schema: JSON.parse(JSON.stringify(schema)),
      preview: (args) => given?.preview(args) ?? [],
      transformed: (args) => this.transformed(args),
      validate: async (args) => {
        const problems: Problem[] = [];
        const placed = this.place(args, problems, false);
        if (queryPairsOf(placed.query).length > MOST_QUERY_VALUES)
          problems.push({
            path: [],
            message: `make a query of over ${MOST_QUERY_VALUES} values, which would be cut short`,
          });
        problems.push(...((await given?.validate(plainCopy(args)))?.problems ?? []));
        for (const { kind, key, unpiped: validator } of unpiped) {
          const part: any = kind === 'param' ? placed.params : placed[kind];
          const value = key === undefined ? part : part?.[key];
          if (value) problems.push(...((await validator!.validate(value)).problems ?? []));
        }
        return problems.length > 0 ? { problems } : { value: args };
      },
    };
  }

  /** Each value has the form that a client would have sent it in. */
  place(args: JsonObject, problems: Problem[] = [], asText = true): PlacedArguments {
    const parts: Record<Source, JsonObject> = { param: {}, query: {}, body: {} };
    for (const [name, value] of Object.entries(plainCopy(args))) {
      const source = this.fields.get(name)?.source ?? this.rest;
      setOwn(parts[source], name, value);
      if (source !== 'param' || value === null) continue;
      const { pattern = '[^]+' } = this.route.pathParameters.get(name)!;
      if (!new RegExp(`^(?:${pattern})$`).test([value].flat().map(String).join('/')))
        problems.push({ path: [name], message: value === '' ? 'must not be empty' : `must match ${pattern}` });
    }
    for (const { kind, key, dto } of this.dtos) {
      if (key === undefined) parts[kind] = inTransformsForm(dto, parts[kind], problems, [], kind !== 'body');
      else if (isPlainObject(parts[kind][key]))
        parts[kind][key] = inTransformsForm(dto, parts[kind][key], problems, [key], kind !== 'body');
    }
    const written = (part: JsonObject): Record<string, unknown> => (asText ? (asQueryText(part) as JsonObject) : part);
    const hasBody =
      !WITHOUT_BODY.test(this.route.verb) ||
      this.parameters.some(({ kind }) => kind === 'body') ||
      Object.keys(parts.body).length > 0;
    const body = this.fields.get(LIST_BODY)?.isWhole ? parts.body[LIST_BODY] : parts.body;
    return { params: written(parts.param), query: written(parts.query), body: hasBody ? body : undefined };
  }

  /** The arguments as a `ValidationPipe` with `transform` will make them, without any other pipe. */
  private transformed(args: JsonObject): Record<string, unknown> {
    const dtos = this.dtos.filter(({ isTransformed }) => isTransformed);
    if (dtos.length === 0) return args;
    const { params, ...placed } = this.place(args);
    const values: unknown[] = [];
    try {
      for (const { kind, key, index } of this.parameters) {
        const part: any = kind === 'param' ? params : kind === 'query' || kind === 'body' ? placed[kind] : undefined;
        values[index] = key === undefined ? part : part?.[key];
      }
      for (const { dto, index } of dtos) values[index] &&= plainToInstance(dto, values[index]);
      return flatArguments(this.parameters, args, values);
    } catch {
      // The pipe will meet the same error, and report it.
      return args;
    }
  }

  private read(source: Source, hasGivenSchema: boolean): void {
    const documented = this.documented.filter((one) => one.in === (source === 'param' ? 'path' : source));
    const swaggerOf = (key: string | undefined): SwaggerField =>
      documented.find(({ name }) => (name || undefined) === key) ?? {};

    for (const parameter of this.parameters.filter(({ kind }) => kind === source)) {
      const { key, index } = parameter;
      const pipes = [...this.pipes, ...parameter.pipes];
      const reading = readingOf(pipes);
      const {
        schema: { $defs, ...schema } = {},
        dto,
        isRequired,
      } = describeParameter(parameter, swaggerOf(key), reading);
      Object.assign(this.$defs, $defs ?? schema.items?.$defs);
      // Over HTTP nothing would check this DTO, but a model is told of its rules.
      if (dto)
        this.dtos.push({
          ...parameter,
          kind: source,
          dto,
          isTransformed: pipes.some((pipe) => settingsOfPipe(pipe)?.isTransformEnabled),
          unpiped: pipes.length === 0 ? dtoValidator(dto, reading) : undefined,
        });

      const isUntyped =
        key === undefined && source !== 'param' && !schema.properties && !documented.some(({ name }) => name);
      if (isUntyped) this.untyped.add(source);

      if (key !== undefined) this.addKeyed(source, key, schema, swaggerOf(key), isRequired);
      else if (schema.type === 'array' && source === 'body')
        this.add(LIST_BODY, { source, schema, isRequired: true, isWhole: true });
      else if (schema.properties) {
        for (const [name, field] of Object.entries(schema.properties))
          this.add(name, { source, schema: field, isRequired: schema.required?.includes(name) ?? false });
      } else if (isUntyped && !hasGivenSchema) {
        throw new Error(
          `parameter ${index + 1}, ${PLACES[source]}, yields no schema. Type it as a class with class-validator or Swagger ` +
            'decorators (not an interface or an "import type"), or pass "parameters" to @Tool()',
        );
      }
    }

    // A guard or a custom decorator may read these, though the method has no parameter for them.
    const others = source === 'param' ? this.route.pathParameters.keys() : documented.flatMap(({ name }) => name || []);
    for (const name of others) {
      if (this.fields.get(name)?.source === source) continue;
      const { schema = {} } = describeParameter({ index: -1, kind: source, key: name, pipes: [] }, swaggerOf(name), {
        use: 'route',
      });
      this.addKeyed(source, name, schema, swaggerOf(name), undefined);
    }
  }

  private addKeyed(
    source: Source,
    name: string,
    own: JsonSchema,
    swagger: SwaggerField,
    pipeNeedsIt: boolean | undefined,
  ): void {
    const isText = source !== 'body' && !own.type && !own.anyOf;
    const schema = { ...(isText && { type: 'string' }), ...own, ...swaggerNotesOf(swagger) };
    const isRequired = source === 'query' ? (pipeNeedsIt ?? swagger.required === true) : (pipeNeedsIt ?? true);
    this.add(name, { source, schema, isRequired });
  }

  private add(name: string, field: RouteField): void {
    if (field.source === 'param') {
      const inPath = this.route.pathParameters.get(name);
      if (!inPath) throw new Error(`@Param() names ${quote(name)}, which is not in the path ${this.route.path}`);
      field.isRequired = !inPath.isOptional;
    }
    const earlier = this.fields.get(name);
    if (!earlier) return void this.fields.set(name, field);
    if (earlier.source === field.source) return void (earlier.isRequired ||= field.isRequired);
    // An update's DTO often has the record's id too.
    if (earlier.source === 'param' && field.source === 'body' && !field.isRequired) return;
    throw new Error(`${quote(name)} is in both ${PLACES[earlier.source]} and ${PLACES[field.source]}. Rename one`);
  }
}
