import assert from 'node:assert/strict';
import { ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { IsObject } from 'class-validator';
import { boot } from '../support/library.js';
import { expecting, read, rowsOf, storeAt, times, user, write } from './support.js';

const limits = { maxCalls: 100_000 };

async function plan(tools, steps, options = {}, providers = []) {
  const { orchestrator } = await boot({ limits, ...options }, tools, providers);
  return async () => expecting(/^\d+ ok$/, await orchestrator.runPlan({ steps }, { user }));
}
const each = (tool, count) => [{ tool, forEach: times(count, Number), args: { n: '${item}' } }];

/** Each takes 1 or 10, the multiple of its size. */
export const GROWTH = {
  'a forEach of 400 whose tool reads call.calls': (scale) =>
    plan([read('get', (_args, call) => call.calls.at(-1)?.status)], each('get', 400 * scale)),

  async '1,000 pieces of arguments, with the name repeated and no id'(scale) {
    const pieces = ['{"rows":[', ...times(1_000 * scale, (n) => `${n ? ',' : ''}{"n":${n}}`), ']}'];
    const frame = (delta, finish_reason = null) =>
      `data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`;
    const calling = pieces.map((piece) =>
      frame({ tool_calls: [{ index: 0, function: { name: 'get', arguments: piece } }] }),
    );
    const bodies = [calling.join('') + frame({}, 'tool_calls'), frame({ content: 'Done.' }, 'stop')];
    const fetch = async () => new Response(bodies.shift(), { headers: { 'content-type': 'text/event-stream' } });
    const tool = read('get', ({ rows }) => assert.equal(rows.length, 1_000 * scale));
    const { orchestrator } = await boot({ model: { name: 'm', baseURL: 'http://127.0.0.1/v1', fetch } }, [tool]);
    return async () => expecting(/^1 ok$/, await orchestrator.run('Go.'));
  },

  'uniqueItems of 2,000 objects': (scale) =>
    plan(
      [
        read('get', undefined, {
          parameters: { type: 'object', properties: { rows: { type: 'array', uniqueItems: true } } },
        }),
      ],
      [{ tool: 'get', args: { rows: rowsOf(2_000 * scale) } }],
    ),

  '100 filters into 2,000 rows'(scale) {
    const rows = rowsOf(2_000 * scale);
    const filters = rows
      .slice(-100 * scale)
      .map(({ id }) => ({ tool: 'use', args: { name: `\${v.result[?@.id==${id}][0].name}` } }));
    return plan([read('get', () => rows), read('use')], [{ id: 'v', tool: 'get' }, ...filters]);
  },

  'an object of 3,000 keys in a DTO, under ValidationPipe'(scale) {
    class Labels {}
    IsObject()(Labels.prototype, 'labels');
    const labels = Object.fromEntries(times(3_000 * scale, (n) => [`key${n}`, n]));
    const pipe = { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) };
    return plan([read('get', undefined, { parameters: Labels })], [{ tool: 'get', args: { labels } }], {}, [pipe]);
  },

  async 'unregistering 1,000 tools with named pools'(scale) {
    const tools = times(1_000 * scale, (n) =>
      read(`get${n}`, undefined, { resilience: { concurrency: { limit: 1, name: `pool${n}` } } }),
    );
    const { registry } = await boot({}, tools);
    return () => assert.ok(tools.every(({ name }) => registry.unregister(name)));
  },

  '100 instant writes, on SQLite': (scale) => plan([write('save')], each('save', 100 * scale), { store: storeAt() }),
};
