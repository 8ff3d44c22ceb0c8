// The CPU of a route's or a resolver's call, against the same request over a kept-alive loopback connection.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { Agent, request } from 'node:http';
import { ApolloDriver } from '@nestjs/apollo';
import { Body, Controller, Module, Post, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Args, GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { decorate } from '../interfaces/app.js';
import { OrchestratorModule, OrchestratorService, Tool } from '../support/library.js';
import { interleave } from '../support/measure.js';

const CALLS_A_RUN = 10;
const SIZES = { small: { rows: 1, runs: 300 }, '100 kB': { rows: 1_250, runs: 20 } };
const TYPES = 'type Row { id: Int, name: String, note: String, price: Float } type Query { rows(count: Int!): [Row] }';
const QUERY = 'query ($count: Int!) { rows(count: $count) { id name note price } }';
const SERVERS = [
  ['a route on Express', ExpressAdapter],
  ['a route on Fastify', FastifyAdapter],
  ['a resolver on Apollo', ExpressAdapter, ApolloDriver],
  ['a resolver on Mercurius', FastifyAdapter, MercuriusDriver],
];

const rowsOf = (count) =>
  Array.from({ length: count }, (_, id) => ({
    id,
    name: `Item ${id}`,
    note: `茶叶, in a tin of ${id} g`,
    price: id + 0.5,
  }));

async function serve(Adapter, driver) {
  class Rows {
    rows(count) {
      return rowsOf(count);
    }
  }
  (driver ? Args : Body)('count')(Rows.prototype, 'rows', 0);
  const guard = UseGuards({ canActivate: () => true });
  decorate(Rows, 'rows', [Number], Tool({ effect: 'read' }), guard, driver ? Query('rows') : Post('rows'));
  (driver ? Resolver : Controller)()(Rows);
  class App {}
  const imports = [
    OrchestratorModule.forRoot(),
    ...(driver ? [GraphQLModule.forRoot({ driver, typeDefs: TYPES })] : []),
  ];
  Module({ imports, [driver ? 'providers' : 'controllers']: [Rows] })(App);
  const app = await NestFactory.create(App, new Adapter(), { logger: false });
  await app.listen(0, '127.0.0.1');
  return app;
}

export async function requests() {
  const rows = [];
  for (const [label, Adapter, driver] of SERVERS.filter(([name]) => new RegExp(process.env.ONLY ?? '').test(name))) {
    const [app, agent] = [await serve(Adapter, driver), new Agent({ keepAlive: true })];
    const url = new URL(driver ? 'graphql' : 'rows', await app.getUrl());
    const headers = { 'content-type': 'application/json', authorization: 'Bearer token' };
    const post = (body) =>
      new Promise((resolve, reject) =>
        request(url, { method: 'POST', agent, headers }, (response) => {
          const chunks = [];
          response.on('data', (chunk) => chunks.push(chunk));
          response.on('end', () => resolve(JSON.parse(Buffer.concat(chunks).toString())));
        })
          .on('error', reject)
          .end(JSON.stringify(body)),
      );
    const overLoopback = async (args) =>
      driver ? (await post({ query: QUERY, variables: args })).data.rows : post(args);

    for (const [size, { rows: count, runs }] of Object.entries(SIZES)) {
      // The arguments differ, so that no call is answered from another.
      const all = Array.from({ length: CALLS_A_RUN }, (_, index) => ({ count: count + index }));
      const plan = { steps: all.map((args) => ({ tool: 'rows', args })) };
      const asCalls = async () =>
        (await app.get(OrchestratorService).runPlan(plan, { request: { headers } })).calls.map(({ result }) => result);
      const asRequests = () => Promise.all(all.map(overLoopback));
      assert.deepEqual(await asCalls(), await asRequests());
      const jobs = [asCalls, asRequests].map((job) => async () => {
        for (let run = 0; run < runs; run++) await job();
      });
      const [ours, theirs] = (await interleave(jobs, 9, 'cpuMs')).map((ms) => ms / runs / CALLS_A_RUN);
      rows.push({ label: `${String(label)}, ${size}: CPU ms a call`, ours, against: 'a loopback request', theirs });
    }
    agent.destroy();
    await app.close();
  }
  return rows;
}
