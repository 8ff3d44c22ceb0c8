// What the strictest of the known providers refuses in a Chat Completions request.
const NAME = /^[A-Za-z_][\w-]{0,63}$/;
const KEYWORDS = ['type', 'description', 'properties', 'required', 'items', 'enum', 'anyOf', 'additionalProperties'];
const TYPES = ['object', 'array', 'string', 'number', 'integer', 'boolean'];
const KEYWORD_FIELDS = ['required', 'anyOf', '$ref', '$defs', 'additionalProperties'];
const FIELDS = {
  request: ['model', 'messages', 'tools', 'stream', 'stream_options'],
  system: ['role', 'content'],
  user: ['role', 'content'],
  assistant: ['role', 'content', 'tool_calls', 'reasoning_content', 'reasoning', 'reasoning_details'],
  tool: ['role', 'tool_call_id', 'content'],
  call: ['id', 'type', 'function', 'extra_content'],
};

const broken = (place, rules) =>
  Object.keys(rules)
    .filter((rule) => !rules[rule])
    .map((rule) => `${place}: ${rule}`);
const hasOnly = (object, keys = []) => Object.keys(object).every((key) => keys.includes(key));

function faultsOfSchema(schema, place, level) {
  const { type, properties = {}, required = [], items, enum: values, anyOf } = schema;
  const children = [...Object.entries(properties), ...(items ? [['[]', items]] : []), ...(anyOf ?? []).entries()];
  return broken(place, {
    'only portable keywords': hasOnly(schema, KEYWORDS),
    'additionalProperties only to allow any field': (schema.additionalProperties ?? true) === true,
    'one plain type': type === undefined || TYPES.includes(type),
    'an object at the root': level > 0 || (type === 'object' && !anyOf),
    'types in the branches of anyOf only': !anyOf || (!type && anyOf.every((branch) => branch.type)),
    'enums of strings': !values || (type === 'string' && values.every((value) => typeof value === 'string')),
    'properties on objects only': !schema.properties || type === 'object',
    'items on every list': (type === 'array') === (items !== undefined),
    'required fields exist': required.every((name) => Object.hasOwn(properties, name)),
    'no field named like a keyword': !KEYWORD_FIELDS.some((name) => Object.hasOwn(properties, name)),
    'at most 10 levels': level <= 10,
  }).concat(children.flatMap(([name, child]) => faultsOfSchema(child, `${place}.${name}`, level + 1)));
}

function isObjectText(text) {
  try {
    return typeof text === 'string' && text.trimStart().startsWith('{') && !!JSON.parse(text);
  } catch {
    return false;
  }
}

function faultsOfMessage(message, index, messages) {
  const calls = message.tool_calls ?? [];
  const following = messages.slice(index + 1, index + 2 + calls.length).map((next) => next.tool_call_id);
  return broken(`messages[${index}]`, {
    'only known fields': hasOnly(message, FIELDS[message.role]) && calls.every((call) => hasOnly(call, FIELDS.call)),
    'no empty tool_calls': message.tool_calls?.length !== 0,
    'content or calls': (message.content ?? null) !== null || calls.length > 0,
    'only the assistant after an answer':
      messages[index - 1]?.role !== 'tool' || ['tool', 'assistant'].includes(message.role),
    'one answer for each call, in order':
      message.role === 'tool' || (calls.every(({ id }, n) => following[n] === id) && !following[calls.length]),
    'distinct ids of at most 40 characters':
      new Set(calls.map(({ id }) => id)).size === calls.length && calls.every(({ id }) => id && id.length <= 40),
    'portable names': calls.every((call) => call.type === 'function' && NAME.test(call.function.name)),
    'arguments that are one object': calls.every((call) => isObjectText(call.function.arguments)),
  });
}

/** `params` are the fields that the user set. */
export function faultsOfChatRequest(body, params = []) {
  const tools = body.tools?.map((tool) => tool.function) ?? [];
  return [
    ...broken('request', {
      'no parameter that the user did not set': hasOnly(body, [...FIELDS.request, ...params]),
      'from 1 to 128 tools': !body.tools || (tools.length > 0 && tools.length <= 128),
      'distinct portable tool names':
        new Set(tools.map(({ name }) => name)).size === tools.length && tools.every(({ name }) => NAME.test(name)),
      'tool_choice only with tools': !body.tool_choice || tools.length > 0,
    }),
    ...tools.flatMap(({ name, parameters }) => faultsOfSchema(parameters, name, 0)),
    ...body.messages.flatMap(faultsOfMessage),
  ];
}
