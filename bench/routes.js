// A route's CPU as a tool call, against the same request over HTTP and against a provider's tool with the same DTO.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { Body, Controller, Module, Param, ParseIntPipe, Post, UseGuards, ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Type } from 'class-transformer';
import { IsBoolean, IsInt, IsString, ValidateNested } from 'class-validator';
import { OrchestratorModule, OrchestratorService, Tool } from '../dist/esm/index.js';
import { callsTool, scriptedModel } from '../dist/esm/testing/index.js';
import { interleave } from './support/measure.js';

function dto(fields) {
  class Dto {}
  for (const [name, [type, ...decorators]] of Object.entries(fields))
    Reflect.decorate([...decorators, Reflect.metadata('design:type', type)], Dto.prototype, name);
  return Dto;
}
const Line = dto({ sku: [String, IsString()], count: [Number, IsInt()], isGift: [Boolean, IsBoolean()] });
const Order = dto({ lines: [Array, ValidateNested(), Type(() => Line)] });

function decorate({ prototype }, types, ...decorators) {
  const all = [...decorators, UseGuards({ canActivate: () => true }), Reflect.metadata('design:paramtypes', types)];
  Reflect.decorate(all, prototype, 'save', Object.getOwnPropertyDescriptor(prototype, 'save'));
}
class Orders {
  save(_id, { lines }) {
    return lines.length;
  }
}
Param('id', ParseIntPipe)(Orders.prototype, 'save', 0);
Body()(Orders.prototype, 'save', 1);
decorate(Orders, [Number, Order], Tool({ name: 'route' }), Post(':id'));
Controller()(Orders);
class Service {
  save({ lines }) {
    return lines.length;
  }
}
decorate(Service, [Order], Tool({ name: 'provider' }));

class App {}
Module({ imports: [OrchestratorModule.forRoot()], controllers: [Orders], providers: [Service] })(App);
const app = await NestFactory.create(App, { logger: false, forceCloseConnections: true });
await app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true })).listen(0, '127.0.0.1');
const [url, orchestrator, agent] = [await app.getUrl(), app.get(OrchestratorService), new Agent({ keepAlive: true })];

const overHttp = (body) =>
  new Promise((resolve) => {
    const options = { agent, method: 'POST', headers: { 'content-type': 'application/json' } };
    request(`${url}/1`, options, (response) => resolve(json(response))).end(JSON.stringify(body));
  });
const asTool = async (tool, args) =>
  (await orchestrator.run('Go.', { model: scriptedModel([callsTool(tool, args), 'Done.']) })).calls[0].result;

for (const [size, times] of [
  [1, 1_000],
  [100, 100],
  [2_000, 5],
]) {
  const body = { lines: Array.from({ length: size }, (_, n) => ({ sku: `S${n}`, count: n, isGift: n % 2 === 0 })) };
  const jobs = [() => overHttp(body), () => asTool('route', { id: 1, ...body }), () => asTool('provider', body)];
  const repeated = (job) => async () => {
    for (let n = 0; n < times; n++) assert.equal(await job(), size);
  };
  const [http, route, provider] = await interleave(jobs.map(repeated), 5, 'cpuMs');
  const ratio = (ms) => `${(ms / http).toFixed(2)} (${(ms / times).toPrecision(2)} ms)`;
  console.log(`${size} lines, a run against a request: route ${ratio(route)}, provider ${ratio(provider)}`);
}
await app.close();
