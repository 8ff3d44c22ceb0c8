// A field's arguments and its selection, as JSON Schema.
import type {
  GraphQLArgument,
  GraphQLCompositeType,
  GraphQLInputField,
  GraphQLInputObjectType,
  GraphQLLeafType,
  GraphQLNamedType,
  GraphQLObjectType,
  GraphQLOutputType,
  GraphQLType,
  SelectionSetNode,
} from 'graphql';
import type { JsonSchema } from '../../schema/validator.js';
import { ownValue, withoutUndefined } from '../../util/json.js';
import { orUndefined } from '../../util/text.js';
import type { Graphql, ServedField } from './resolver-field.js';

type Input = GraphQLArgument | GraphQLInputField;

/** The standard scalars, and the two that `@nestjs/graphql` has for a `Date`. */
const SCALARS: Record<string, JsonSchema> = {
  ID: { type: 'string' },
  String: { type: 'string' },
  Int: { type: 'integer' },
  Float: { type: 'number' },
  Boolean: { type: 'boolean' },
  DateTime: { type: 'string', format: 'date-time' },
  Timestamp: { type: 'number', description: 'Milliseconds since 1970' },
};

function schemaOfLeaf(graphql: Graphql, type: GraphQLLeafType): JsonSchema {
  if (graphql.isEnumType(type)) return { type: 'string', enum: type.getValues().map(({ name }) => name) };
  // Only the server knows what another scalar takes, so the model is told its name.
  return ownValue(SCALARS, type.name) ?? { description: type.description || type.name };
}

/** Goes through a type's lists and `!` marks, to the type that they wrap. */
function schemaOfWrapped(
  graphql: Graphql,
  type: GraphQLType,
  ofNamed: (type: GraphQLNamedType) => JsonSchema,
  ifNullable: (schema: JsonSchema) => JsonSchema,
): JsonSchema {
  const inner = graphql.getNullableType(type);
  const schema = graphql.isListType(inner)
    ? { type: 'array', items: schemaOfWrapped(graphql, inner.ofType, ofNamed, ifNullable) }
    : ofNamed(inner as GraphQLNamedType);
  return inner === type ? ifNullable(schema) : schema;
}

function orNull(schema: JsonSchema): JsonSchema {
  if (schema.$ref) return { anyOf: [schema, { type: 'null' }] };
  if (!schema.type) return schema;
  return { ...schema, type: [schema.type as string, 'null'], ...(schema.enum && { enum: [...schema.enum, null] }) };
}

export const isRequired = (graphql: Graphql, input: Input): boolean =>
  graphql.isRequiredArgument(input as GraphQLArgument);

export function parametersOf(graphql: Graphql, { field }: ServedField): JsonSchema {
  const fieldsOf = (type: GraphQLInputObjectType): Input[] => Object.values(type.getFields());
  // An input type that is used twice is written once. Filters refer to each other, and would otherwise have no end.
  const uses = new Map<GraphQLNamedType, number>();
  const count = (inputs: readonly Input[]): void => {
    for (const type of inputs.map((input) => graphql.getNamedType(input.type))) {
      uses.set(type, (uses.get(type) ?? 0) + 1);
      if (uses.get(type) === 1 && graphql.isInputObjectType(type)) count(fieldsOf(type));
    }
  };
  count(field.args);

  const $defs: Record<string, JsonSchema> = {};
  const ofNamed = (type: GraphQLNamedType): JsonSchema => {
    if (!graphql.isInputObjectType(type)) return schemaOfLeaf(graphql, type as GraphQLLeafType);
    if (uses.get(type) === 1) return objectOf(fieldsOf(type));
    if (!Object.hasOwn($defs, type.name)) Object.assign(($defs[type.name] = {}), objectOf(fieldsOf(type)));
    return { $ref: `#/$defs/${type.name}` };
  };
  const ofInput = ({ type, description, defaultValue: given, astNode }: Input): JsonSchema => {
    // graphql 17 leaves a default that is written in the schema's text as a literal.
    const defaultValue = given ?? graphql.valueFromAST(astNode?.defaultValue, type);
    const leaf = graphql.getNullableType(type);
    const hasDefault = graphql.isLeafType(leaf) && defaultValue !== undefined && defaultValue !== null;
    return {
      ...schemaOfWrapped(graphql, type, ofNamed, orNull),
      ...withoutUndefined({
        description: description || undefined,
        default: hasDefault ? orUndefined(() => leaf.serialize(defaultValue)) : undefined,
      }),
    };
  };
  const objectOf = (inputs: readonly Input[]): JsonSchema => {
    const required = inputs.filter((input) => isRequired(graphql, input)).map(({ name }) => name);
    return {
      type: 'object',
      properties: Object.fromEntries(inputs.map((input) => [input.name, ofInput(input)])),
      ...(required.length > 0 && { required }),
      additionalProperties: false,
    };
  };
  return { ...objectOf(field.args), ...(Object.keys($defs).length > 0 && { $defs }) };
}

/** `selection` has been validated. The fields of a union's members stand side by side. */
export function returnsOf(
  graphql: Graphql,
  { schema, field }: ServedField,
  selection: SelectionSetNode | undefined,
): JsonSchema {
  const ofOutput = (type: GraphQLOutputType, selected: SelectionSetNode | undefined): JsonSchema => {
    const ofNamed = (named: GraphQLNamedType): JsonSchema =>
      selected
        ? { type: 'object', properties: Object.fromEntries(fieldsIn(named as GraphQLCompositeType, selected)) }
        : schemaOfLeaf(graphql, named as GraphQLLeafType);
    return schemaOfWrapped(graphql, type, ofNamed, (one) => one);
  };
  const fieldsIn = (parent: GraphQLCompositeType, { selections }: SelectionSetNode): [string, JsonSchema][] =>
    selections.flatMap((node): [string, JsonSchema][] => {
      if (node.kind === graphql.Kind.INLINE_FRAGMENT) {
        const member = node.typeCondition && schema.getType(node.typeCondition.name.value);
        return fieldsIn((member ?? parent) as GraphQLCompositeType, node.selectionSet);
      }
      if (node.kind !== graphql.Kind.FIELD) return [];
      const name = (node.alias ?? node.name).value;
      if (node.name.value === '__typename') return [[name, { type: 'string' }]];
      const { type, description } = (parent as GraphQLObjectType).getFields()[node.name.value]!;
      return [[name, { ...ofOutput(type, node.selectionSet), ...(description && { description }) }]];
    });
  return ofOutput(field.type, selection);
}
