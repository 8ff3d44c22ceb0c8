import { keepingBooleans, keepingFalse } from '../../schema/dto/booleans.js';
import { isDto } from '../../schema/dto/dto-fields.js';
import { isPlainObject, ownValue, setOwn } from '../../util/json.js';
import { convertsImplicitly } from '../pipes.js';
import type { Target } from '../request/target.js';
import { bodyOf } from '../request/verdict.js';
import { isSource, type MethodHost, type NestParameter } from '../tool-host.js';
import { type HttpRoute, urlOf } from './http-route.js';
import { standardSchemaIn } from './parameter-schema.js';
import { restoreValues } from './query.js';
import type { PlacedArguments, RouteParameters } from './route-parameters.js';

type Mend = (values: unknown[]) => void;

/** `pipes` are the global, class and method ones. */
export function routeTarget(
  host: MethodHost,
  route: HttpRoute,
  fields: RouteParameters,
  pipes: readonly object[],
): Target {
  return {
    ...host,
    async compose(args) {
      const placed = fields.place(args);
      const mends: Mend[] = [];
      for (const parameter of host.parameters) mends.push(...(await keepBooleans(parameter, placed, pipes)));
      return {
        method: route.verb,
        path: urlOf(route, placed.params, placed.query),
        headers: route.versionHeaders,
        body: placed.body,
        onArrival(request) {
          restoreValues(request, 'params', placed.params);
          restoreValues(request, 'query', placed.query);
        },
        mend: (values) => mends.forEach((mend) => mend(values)),
      };
    },
    read(response, { returned }) {
      const [body, value] = [bodyOf(response), returned?.value];
      // Express sends a number or a boolean as text, and empty text as nothing.
      const isScalar = typeof value === 'number' || typeof value === 'boolean' || value === '';
      return { status: response.status, body: isScalar && (body ?? '') === String(value) ? value : body };
    },
  };
}

/** Changes `placed` so that this parameter's booleans survive its pipes, and gives what must still be done after them. */
async function keepBooleans(
  parameter: NestParameter,
  placed: PlacedArguments,
  shared: readonly object[],
): Promise<Mend[]> {
  const { kind, key, index, type } = parameter;
  if (!isSource(kind)) return [];
  const part = kind === 'param' ? 'params' : kind;
  const [owner, name] = key === undefined ? [placed, part] : [placed[part], key];
  const value = ownValue(owner as Record<string, unknown> | undefined, name);
  if (value === undefined) return [];

  if (isDto(type) && isPlainObject(value)) {
    const { prepared, mend } = keepingBooleans(type, value, convertsImplicitly([...shared, ...parameter.pipes]));
    setOwn(owner as object, name, prepared);
    return [(values) => mend(values[index])];
  }
  const schema = kind !== 'body' && standardSchemaIn(parameter);
  if (schema) setOwn(owner as object, name, await keepingFalse(schema, value));
  if (type?.name !== 'Boolean') return [];
  const parse: Mend = (values) => {
    if (values[index] === value && typeof value === 'string') values[index] = value === 'true';
  };
  return [parse];
}
