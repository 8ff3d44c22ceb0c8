import { types } from 'node:util';
import type { PipeTransform } from '@nestjs/common';
import type { ContextId, ExternalContextCreator } from '@nestjs/core';
import { fieldTestOf } from '../../tools/depends-on.js';
import { CallFailure } from '../../types/errors.js';
import { deepCopy, isObject, type JsonObject, ownValue, setOwn } from '../../util/json.js';
import { REQUEST_CONTEXT_ID } from '../../util/package-internals.js';
import { listOf } from '../../util/text.js';
import { through, withPinned } from '../pipes.js';
import { isSource, type NestParameter } from '../tool-host.js';
import { type Exchange, isGraphql } from './exchange.js';

/** The name of the argument that a body is, if that is a list. */
export const LIST_BODY = 'items';

/** The request's own, under which Nest has made its request-scoped providers. `undefined` if the handler has none. */
export const contextIdOf = ({ context }: Exchange): ContextId | undefined =>
  context!.getArgByIndex(isGraphql(context!) ? 2 : 0)[REQUEST_CONTEXT_ID];

/** What the method would be given. Only its pipes are run, on copies, for a request that has passed its guards. */
export async function pipedArguments(exchange: Exchange, creator: ExternalContextCreator): Promise<unknown> {
  const { wrapper, type, methodName, parameters } = exchange.dispatch.target;
  const { pipesContextCreator: pipes } = creator as any;
  const scope = [contextIdOf(exchange), wrapper.id];
  const shared = pipes.create(type.prototype, type.prototype[methodName], wrapper.host!.token, ...scope);

  const values: unknown[] = [];
  const pipe = async (parameter: NestParameter): Promise<void> => {
    const { index, kind, key, type: metatype, pipes: own, schema } = parameter;
    if (!isSource(kind)) return;
    const all: PipeTransform[] = [...shared, ...pipes.createConcreteContext(own, ...scope)];
    const metadata = { type: kind, metatype, data: key, schema: schema as never };
    values[index] = await through(all, deepCopy(beforePipes(exchange, parameter)), metadata);
  };
  await Promise.all(parameters.map(pipe));
  exchange.composed.mend?.(values);
  return flatArguments(parameters, exchange.dispatch.call.sent, values);
}

function beforePipes({ context }: Exchange, { kind, key }: NestParameter): unknown {
  const [request, args] = context!.getArgs();
  // Nest takes a resolver's arguments for a body.
  const part = (isGraphql(context!) ? { body: args } : request)[kind === 'param' ? 'params' : kind!];
  return key === undefined ? part : ownValue(part, key);
}

/** An approved value outranks a pipe's new default, but not a guard's word, such as a limit that has been lowered. */
export function refuseIfOverruled(exchange: Exchange): void {
  const { call, target } = exchange.dispatch;
  if (!call.pinned || !exchange.context) return;
  const values: unknown[] = [];
  for (const parameter of target.parameters)
    if (isSource(parameter.kind)) values[parameter.index] = beforePipes(exchange, parameter);
  const now = flatArguments(target.parameters, call.sent, values);
  const isParameter = fieldTestOf(call.parameters);
  const names = Object.keys(call.pinned).filter((name) =>
    isOverruled(name, now[name], call.sent[name], call.pinned![name], isParameter),
  );
  if (names.length > 0)
    throw new CallFailure(
      'forbidden',
      `Not run: middleware or a guard now sets ${listOf(names)} to another value than was approved.`,
    );
}

/** It is neither as it was sent nor as it was approved. A field that is no parameter, such as a request's id, does not count. */
function isOverruled(
  name: string,
  now: any,
  sent: any,
  approved: any,
  isParameter: (name: string) => boolean,
): boolean {
  if (now === undefined || !isParameter(name)) return false;
  if (Array.isArray(now))
    return (
      ![sent, approved].some((list) => list?.length === now.length) ||
      now.some((item, at) => isOverruled(name, item, sent?.[at], approved?.[at], isParameter))
    );
  if (isObject(now) && !types.isDate(now))
    return Object.keys(now).some((key) => isOverruled(key, now[key], sent?.[key], approved?.[key], isParameter));
  const asText = (value: unknown): string => (types.isDate(value) ? value.toJSON() : String(value));
  return ![sent, approved].map(asText).includes(asText(now));
}

/** The last changes to the method's parameters, after its pipes. */
export function finishParameters({ composed, dispatch: { call, target } }: Exchange, values: unknown[]): void {
  composed.mend?.(values);
  if (!call.pinned) return;
  for (const { kind, key, index } of target.parameters)
    if (isSource(kind)) values[index] = withPinned(values[index], key, call);
}

/** One object of arguments again, from the values of the method's parameters. */
export function flatArguments(
  parameters: readonly NestParameter[],
  sent: JsonObject,
  values: readonly unknown[],
): Record<string, unknown> {
  const flat: Record<string, unknown> = {};
  // The path comes last, since an update's body may have the record's id too.
  const inOrder = parameters.toSorted((a, b) => Number(a.kind === 'param') - Number(b.kind === 'param'));
  for (const { kind, key, index } of inOrder) {
    const value = values[index];
    if (isSource(kind))
      Object.assign(flat, key === undefined && !Array.isArray(value) ? value : { [key ?? LIST_BODY]: value });
  }
  // Text that no pipe has parsed is given as the model sent it.
  for (const [name, value] of Object.entries(sent))
    if (!(name in flat) || (typeof value !== 'object' && flat[name] === String(value))) setOwn(flat, name, value);
  return flat;
}
