// Checks requests against a document with openapi-backend, which shares no code with the library.
import { Ajv } from 'ajv';
import { OpenAPIBackend } from 'openapi-backend';

const OPTIONS = { strict: false, validateFormats: false, unicodeRegExp: false, logger: false };
const FORM = 'application/x-www-form-urlencoded';

/** Ajv refuses OpenAPI's `nullable` where there is no `type` beside it. */
function withoutBareNullable(node) {
  if (typeof node !== 'object' || !node) return;
  if (node.nullable === true && !node.type) delete node.nullable;
  for (const child of Object.values(node)) withoutBareNullable(child);
}

/** `check` gives what is wrong with a request, if anything. */
export async function checkerFor(definition) {
  withoutBareNullable(definition.paths);
  withoutBareNullable(definition.components);
  const api = new OpenAPIBackend({ definition, quick: true, coerceTypes: true, ajvOpts: OPTIONS });
  await api.init();
  // It reads no forms.
  const forms = new Ajv({ ...OPTIONS, coerceTypes: 'array' });

  function check({ method, url, headers }, sent) {
    const [path, query] = url.split('?');
    const operation = api.matchOperation({ method, path, headers });
    if (!operation) return `no operation matches ${method} ${path}`;
    const { content = {}, required } = operation.requestBody ?? {};
    const type = headers['content-type'];
    if (type ? !content[type] : required) return `the body's type is ${type}`;
    if (type === FORM) {
      const fields = Object.entries(Object.groupBy(new URLSearchParams(sent), ([name]) => name));
      const form = Object.fromEntries(fields.map(([name, pairs]) => [name, pairs.map(([, value]) => value)]));
      if (!forms.validate(content[FORM].schema, form)) return forms.errorsText();
    }
    const body = type?.includes('json') ? JSON.parse(sent) : sent || undefined;
    const { errors } = api.validateRequest({ method, path, query, headers, body }, operation);
    return errors ? JSON.stringify(errors.map(({ instancePath, message }) => `${instancePath} ${message}`)) : undefined;
  }
  return { check, count: api.getOperations().length };
}
