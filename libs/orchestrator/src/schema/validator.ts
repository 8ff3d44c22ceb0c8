import type { JsonObject, Path } from '../util/json.js';

export type DtoClass = new (...args: any[]) => object;

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}
type StandardResult = { readonly value?: unknown; readonly issues?: readonly StandardIssue[] };

/** The part of https://standardschema.dev that is used. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly vendor: string;
    readonly types?: { readonly output: Output } | undefined;
    readonly validate: (value: unknown) => StandardResult | Promise<StandardResult>;
    readonly jsonSchema?: Record<'input' | 'output', (options: any) => Record<string, unknown>>;
  };
}

export type Schema<Output = unknown> = DtoClass | StandardSchema<Output> | JsonSchema;

/** Checks arguments whose types have already been repaired, and builds what the method receives. */
export interface Validator {
  schema: JsonSchema;
  /** The class that it builds, if it is a DTO's. */
  dto?: DtoClass;
  /** It may keep or change `args`. */
  validate(args: JsonObject): Validation | Promise<Validation>;
  /** The arguments after defaults and transforms, if `validate` leaves those to a pipe. */
  transformed?(args: JsonObject): unknown;
  /** Leaves out the rules that need I/O. */
  preview(args: JsonObject): Problem[];
}

export interface JsonSchema {
  type?: string | readonly string[];
  description?: string;
  properties?: Record<string, JsonSchema>;
  required?: readonly string[];
  items?: JsonSchema;
  additionalProperties?: boolean | JsonSchema;
  unevaluatedProperties?: boolean | JsonSchema;
  enum?: readonly unknown[];
  anyOf?: readonly JsonSchema[];
  oneOf?: readonly JsonSchema[];
  allOf?: readonly JsonSchema[];
  $ref?: string;
  $defs?: Record<string, JsonSchema>;
  [keyword: string]: unknown;
}

/** Something wrong with one argument. */
export interface Problem {
  path: Path;
  /** Reads on from the field's name: "is required". */
  message: string;
  /** The rule may look at other fields too, so it cannot be judged until all are known. */
  crossField?: boolean;
}

export type Validation = { value: unknown; problems?: undefined } | { problems: Problem[] };
