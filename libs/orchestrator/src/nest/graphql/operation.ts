import type { FieldNode, OperationDefinitionNode, SelectionSetNode } from 'graphql';
import { quote } from '../../util/text.js';
import { OPERATION_NAME } from '../request/hooks.js';
import { isRequired } from './field-schemas.js';
import type { Graphql, ServedField } from './resolver-field.js';

/** The one operation that all of a tool's calls send. Their arguments go beside it, as variables. */
export interface Operation {
  text: string;
  definition: OperationDefinitionNode;
  selection?: SelectionSetNode;
}

export function operationOf(graphql: Graphql, served: ServedField, select: string | undefined): Operation {
  const { operation, field, schema } = served;
  const inBrackets = (items: string[]): string => (items.length > 0 ? `(${items.join(', ')})` : '');
  // A variable that is left out gives its argument's default, but only if its own type lets it be left out.
  const variables = field.args.map(
    (arg) => `$${arg.name}: ${String(isRequired(graphql, arg) ? arg.type : graphql.getNullableType(arg.type))}`,
  );
  const args = field.args.map(({ name }) => `${name}: $${name}`);
  const fields = select?.replace(/^\s*\{([^]*)\}\s*$/, '$1') ?? scalarFieldsOf(graphql, served);
  const selection = fields === undefined ? '' : ` { ${fields}\n}`;
  const text = `${operation} ${OPERATION_NAME}${inBrackets(variables)} { ${field.name}${inBrackets(args)}${selection} }`;

  try {
    const document = graphql.parse(text);
    const [fault] = graphql.validate(schema, document);
    if (fault) throw fault;
    const definition = document.definitions[0] as OperationDefinitionNode;
    const [root, ...others] = definition.selectionSet.selections as FieldNode[];
    if (others.length > 0 || document.definitions.length > 1) throw new Error('Its braces do not match.');
    return { text, definition, selection: root!.selectionSet };
  } catch (cause) {
    throw new Error(`"select" is ${quote(fields ?? '')}. ${(cause as Error).message.replace(/[.?]$/, '')}`, { cause });
  }
}

/** `undefined` for a result that is itself a scalar. */
function scalarFieldsOf(graphql: Graphql, { field }: ServedField): string | undefined {
  const type = graphql.getNamedType(field.type);
  if (graphql.isLeafType(type)) return undefined;
  const fields = graphql.isUnionType(type) ? [] : Object.values(type.getFields());
  const [scalars = [], objects = []] = [true, false].map((isLeaf) =>
    fields.filter((one) => graphql.isLeafType(graphql.getNamedType(one.type)) === isLeaf),
  );
  const names = scalars
    .filter(({ args, deprecationReason }) => !deprecationReason && !args.some((arg) => isRequired(graphql, arg)))
    .map(({ name }) => name);
  // A connection or a page has a count or a cursor of its own, and what was asked for inside.
  const isWrapper =
    !names.some((name) => /^_?(?:uu)?id$/i.test(name)) &&
    objects.some((one) => graphql.isListType(graphql.getNullableType(one.type)));
  if (names.length > 0 && !isWrapper) return names.join(' ');
  const example = graphql.isUnionType(type)
    ? `__typename ... on ${type.getTypes()[0]!.name} { id }`
    : [...names, ...objects.slice(0, 2).map(({ name }) => `${name} { ... }`)].join(' ');
  throw new Error(
    `the scalar fields of ${type.name} would say little. Give @Tool() the fields to read, as in select: '${example}'`,
  );
}
