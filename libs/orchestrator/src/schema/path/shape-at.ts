import { jsonpath } from 'json-p3';
import { ownValue } from '../../util/json.js';
import { listOf, quote } from '../../util/text.js';
import { alternativesOf, shapeOf, typesOf } from '../inspect.js';
import type { JsonSchema } from '../validator.js';
import type { ValuePath } from './parse.js';
import { type Expression, pathFailure, type Selector } from './select.js';

const { selectors, expressions } = jsonpath;

/** A part of a schema, with the whole that its `$ref`s point into. */
export interface Shape {
  schema: unknown;
  root: JsonSchema;
}

export const shapeOfAll = (root: JsonSchema | undefined): Shape => ({ schema: root, root: root ?? {} });
export const listShape = ({ schema, root }: Shape): Shape => ({ schema: { type: 'array', items: schema }, root });

/** The shape of what `readPath` would give. It throws if the schema says that the path can find nothing. */
export function shapeAt(whole: Shape, path: ValuePath): Shape {
  let [shape, isList, afterFilter] = [whole, false, false];
  for (const { selectors: all, descends, isSingular } of path) {
    const [selector] = all;
    const picksByPosition = selector instanceof (isSingular ? selectors.IndexSelector : selectors.SliceSelector);
    if (descends || all.length > 1) return shapeOfAll(undefined);
    if (afterFilter && picksByPosition) isList = false;
    else shape = selected(shape, selector!);
    isList ||= !isSingular;
    afterFilter = selector instanceof selectors.FilterSelector;
  }
  return isList ? listShape(shape) : shape;
}

function selected(shape: Shape, selector: Selector): Shape {
  if (selector instanceof selectors.NameSelector) return fieldShape(shape, selector.name);
  const element = elementShape(
    shape,
    selector instanceof selectors.IndexSelector || selector instanceof selectors.SliceSelector,
  );
  if (selector instanceof selectors.FilterSelector) checkFilter(element, selector.expression);
  return element;
}

const branchesOf = ({ schema, root }: Shape): JsonSchema[] => alternativesOf(schema, root);
const mayBe = (schema: JsonSchema, type: string): boolean => typesOf(schema)?.includes(type) ?? true;
const describe = ({ schema, root }: Shape): string => shapeOf({ ...root, $ref: '#/part', part: schema });

/** An object that names no field, or allows others in so many words, may have any. */
const isOpen = (schema: JsonSchema): boolean =>
  Object.keys(schema.properties ?? {}).length === 0 ||
  !!(schema.additionalProperties || schema.patternProperties || schema.allOf || schema.anyOf || schema.oneOf);

export function fieldShape(shape: Shape, name: string): Shape {
  const objects = branchesOf(shape).filter((branch) => mayBe(branch, 'object'));
  const fields = objects.flatMap((object) => ownValue(object.properties, name) ?? (isOpen(object) ? {} : []));
  if (fields.length > 0) return { ...shape, schema: { anyOf: fields } };
  const names = objects.flatMap(({ properties = {} }) => Object.keys(properties));
  if (names.length > 0)
    throw pathFailure(`there is no field ${quote(name)}. The fields are: ${listOf(new Set(names))}`);
  const advice = branchesOf(shape).some((branch) => mayBe(branch, 'array')) ? `. Write [0].${name} or [*].${name}` : '';
  throw pathFailure(`${describe(shape)} has no field ${quote(name)}${advice}`);
}

/** A wildcard and a filter go through an object's values too. */
export function elementShape(shape: Shape, needsList: boolean): Shape {
  const elements = branchesOf(shape).flatMap((branch): unknown[] => {
    if (mayBe(branch, 'array')) return [branch.prefixItems || Array.isArray(branch.items) ? {} : branch.items];
    return !needsList && mayBe(branch, 'object') ? [{}] : [];
  });
  if (elements.length === 0) throw pathFailure(`${describe(shape)} is no list`);
  return { ...shape, schema: { anyOf: elements } };
}

/** What `show` takes: it passes through lists. */
export function checkShown(whole: Shape, field: string): void {
  const inLists = (shape: Shape, levels = 4): Shape =>
    levels > 0 && branchesOf(shape).some((branch) => typesOf(branch)?.includes('array'))
      ? inLists(elementShape(shape, true), levels - 1)
      : shape;
  const names = field.replace(/\[\*?\]/g, '').split('.');
  names.filter(Boolean).reduce((shape, name) => fieldShape(inLists(shape), name), whole);
}

function checkFilter(element: Shape, expression: Expression): void {
  if (expression instanceof expressions.RelativeQuery)
    return void expression.path.segments.reduce((shape, segment) => selected(shape, segment.selectors[0]!), element);
  const operands = Object.values(expression).flat();
  for (const operand of operands) if (operand instanceof expressions.FilterExpression) checkFilter(element, operand);
}
