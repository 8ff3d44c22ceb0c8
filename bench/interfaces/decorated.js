// Tools as a Nest team writes them: a DTO, a guard and `ValidationPipe`.
import 'reflect-metadata';
import { Body, Controller, Injectable, Post, Scope, UseGuards, ValidationPipe } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsInt, IsNumber, IsString, ValidateNested } from 'class-validator';
import { create as runTools } from '../contenders/run-tools.js';
import { Tool } from '../support/library.js';
import { decorate, listen, orchestratorFor } from './app.js';

function dto(fields) {
  class Dto {}
  for (const [name, [type, ...decorators]] of Object.entries(fields))
    Reflect.decorate([...decorators, Reflect.metadata('design:type', type)], Dto.prototype, name);
  return Dto;
}
const Line = dto({ sku: [String, IsString()], count: [Number, IsInt()], price: [Number, IsNumber()] });
const Order = dto({ customer: [String, IsString()], lines: [Array, ValidateNested(), Type(() => Line)] });
const pipe = new ValidationPipe({ transform: true, whitelist: true });

async function serve(job, { isRoute, scope }) {
  class Quotes {}
  for (const { name, description, effect, handler } of job.tools) {
    Quotes.prototype[name] = (order) => handler(order);
    if (isRoute) Body()(Quotes.prototype, name, 0);
    const guard = UseGuards({ canActivate: () => true });
    decorate(Quotes, name, [Order], Tool({ name, description, effect }), guard, ...(isRoute ? [Post(name)] : []));
  }
  (isRoute ? Controller() : Injectable({ scope }))(Quotes);
  const metadata = { imports: [orchestratorFor(job)], [isRoute ? 'controllers' : 'providers']: [Quotes] };
  return (await listen(metadata, { pipes: [pipe] })).ask;
}

export const provider = (job) => serve(job, {});
export const route = (job) => serve(job, { isRoute: true });
export const requestScoped = (job) => serve(job, { scope: Scope.REQUEST });

/** The fastest peer, with the same pipe called by hand. */
export function peer(job) {
  const piped = (handler) => async (args) => handler(await pipe.transform(args, { type: 'body', metatype: Order }));
  return runTools({
    ...job,
    tools: job.tools.map((tool) => ({ ...tool, isChecked: true, handler: piped(tool.handler) })),
  });
}
