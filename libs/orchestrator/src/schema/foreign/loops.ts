import { pick } from '../../util/json.js';
import type { JsonSchema } from '../validator.js';

/**
 * Cuts the references that lead back to a schema without going into the value, which no validator could finish.
 * The usual one is `Pet: oneOf [Cat]` with `Cat: allOf [Pet]`. There the child keeps the parent's own rules, without its branches.
 */
export function cutLoops(definitions: readonly JsonSchema[], targetOf: (ref: string) => JsonSchema): void {
  const [open, done] = [new Set<JsonSchema>(), new Set<JsonSchema>()];
  const visit = (schema: JsonSchema): void => {
    if (done.has(schema)) return;
    open.add(schema);
    const target = schema.$ref === undefined ? undefined : targetOf(schema.$ref);
    if (target && open.has(target)) {
      delete schema.$ref;
      Object.assign(schema, { ...pick(target, ['type', 'properties', 'required']), ...schema });
    } else if (target) visit(target);
    for (const part of [...(schema.allOf ?? []), ...(schema.anyOf ?? [])]) visit(part);
    open.delete(schema);
    done.add(schema);
  };
  for (const parent of definitions) if (parent.anyOf) visit(parent);
  for (const other of definitions) visit(other);
}
