import type { JsonObject } from '../core/json.js';
import type { JsonSchema, Problem, Validation } from '../tools/tool.js';

export type DtoClass = new (...args: any[]) => object;

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}
type StandardResult = { readonly value?: unknown; readonly issues?: readonly StandardIssue[] };

/** The part of https://standardschema.dev that is used. */
export interface StandardSchema {
  readonly '~standard': {
    readonly vendor: string;
    readonly validate: (value: unknown) => StandardResult | Promise<StandardResult>;
    readonly jsonSchema?: Record<'input' | 'output', (options: any) => Record<string, unknown>>;
  };
}

export type Schema = DtoClass | StandardSchema | JsonSchema;

/** Checks arguments whose types have already been repaired, and builds what the method receives. */
export interface Validator {
  schema: JsonSchema;
  /** It may keep or change `args`. */
  validate(args: JsonObject): Validation | Promise<Validation>;
  /** Leaves out the rules that need I/O. */
  preview(args: JsonObject): Problem[];
}
