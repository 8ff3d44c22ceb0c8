import type { GraphQLFormattedError } from 'graphql';
import { CallFailure } from '../../types/errors.js';
import { formatPath, isObject, type JsonObject, ownValue } from '../../util/json.js';
import { logWarning } from '../../util/log.js';
import { cut, messageOf } from '../../util/text.js';
import type { Exchange } from '../request/exchange.js';
import { OPERATION_NAME } from '../request/hooks.js';
import type { Answer, Target } from '../request/target.js';
import { bodyOf, exceptionOf } from '../request/verdict.js';
import type { MethodHost } from '../tool-host.js';
import type { Operation } from './operation.js';
import type { Graphql, ServedField } from './resolver-field.js';

const MOST_ERROR_CHARS = 1_000;

/** Apollo's codes for a client's mistake. They are to a resolver what a 4xx is to a route. */
const STATUSES: Record<string, number> = {
  BAD_USER_INPUT: 400,
  BAD_REQUEST: 400,
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
};

/** The 4xx that a `GraphQLError` stands for, by its code or by the status that it carries. */
function statusOfGraphqlError(error: unknown): number | undefined {
  const { code, status, http } = (error as { extensions?: any } | undefined)?.extensions ?? {};
  const found: unknown = ownValue(STATUSES, String(code)) ?? status ?? http?.status;
  return typeof found === 'number' && found >= 400 && found < 500 ? found : undefined;
}

export function resolverTarget(graphql: Graphql, host: MethodHost, served: ServedField, operation: Operation): Target {
  const { path, schema, field } = served;

  /** Servers word this in their own ways, or mask it, so it is worked out again. */
  function refuseInvalidVariables(variables: JsonObject): void {
    const definitions = operation.definition.variableDefinitions ?? [];
    const { errors } = graphql.getVariableValues(schema, definitions, variables, { maxErrors: 5 });
    const words = errors?.map(({ message }) => cut(message, MOST_ERROR_CHARS)).join('; ');
    if (words) throw new CallFailure('invalid_arguments', `Invalid arguments: ${words}`);
  }

  function answerToError(error: GraphQLFormattedError, status: number, exchange: Exchange): Answer {
    const { hasArrived, context, dispatch, isMisrouted } = exchange;
    if (isMisrouted) throw new Error(`${path} gives ${field.name} to another resolver. Correct the tool's "endpoint".`);
    if (!hasArrived) refuseInvalidVariables(dispatch.call.sent);
    const body = error.extensions?.originalError ?? error.message;
    const byGuard = hasArrived && !context ? 403 : undefined;
    // A server answers 200 or 500 to most errors, whatever they are.
    return { status: statusOfGraphqlError(error) ?? (status >= 400 && status < 500 ? status : (byGuard ?? 500)), body };
  }

  return {
    ...host,
    compose: (variables) => ({
      method: 'POST',
      path,
      body: { query: operation.text, operationName: OPERATION_NAME, variables },
    }),
    asException(error) {
      const status = statusOfGraphqlError(error);
      return status && exceptionOf({ status, body: messageOf(error) }, error);
    },
    read(response, exchange) {
      const body = bodyOf(response);
      const { data, errors } = (isObject(body) ? body : {}) as { data?: any; errors?: GraphQLFormattedError[] };
      const all = Array.isArray(errors) ? errors : [];
      // Middleware has answered.
      if (!isObject(data) && all.length === 0)
        return { status: response.status < 300 ? 403 : response.status, body: body ?? undefined };

      const value = data?.[field.name] ?? null;
      // An application's `formatError` may leave the path out, and then only a value shows that the root did not fail.
      const ofRoot = all.find((error) => (error.path?.length ?? (value === null ? 0 : 2)) < 2);
      if (ofRoot) return answerToError(ofRoot, response.status, exchange);
      if (all.length === 0) return { status: 200, body: value };
      // A field that may not be null has taken the whole result with it. A mutation has done its work all the same.
      if (value === null && served.operation === 'query') return answerToError(all[0]!, response.status, exchange);
      logWarning(`A field of ${host.origin} failed: ${cut(String(all[0]!.message), MOST_ERROR_CHARS)}`);
      const missing = all.map((error) =>
        error.path ? formatPath(error.path.slice(1)) : 'some of those that are null',
      );
      return { status: 200, body: value, missing: [...new Set(missing)] };
    },
  };
}
