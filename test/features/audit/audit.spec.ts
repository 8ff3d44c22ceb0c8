import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, read, rejectionOf, write } from '../../support/boot.js';
import { get, HeaderGuard, jsonOf } from '../../support/http.js';
import { stores } from '../../support/stores.js';

describe(`finding and counting runs on ${stores.name}`, () => {
  /** Each run calls one tool, and costs 1. */
  async function withRuns() {
    const app = await boot({
      platform: 'express',
      store: stores.open(),
      private: ['phone'],
      assistants: { default: {}, clerk: {} },
      crossTenant: ({ tenantId }) => tenantId === 'HQ',
      tools: [
        read('look', () => ({ address: 'Wensan Road 1' }), { private: ['result.address'] }),
        read('fail', () => Promise.reject(new ToolError('No.'))),
        write('wire', () => Promise.reject(new Error('reset'))),
        write('refund', undefined, { approval: true }),
      ],
      http: {
        guards: [HeaderGuard],
        user: ({ headers }) => ({ id: headers['x-user'], tenantId: headers['x-tenant'] }),
        inspector: { allow: true, auditor: ({ user }) => user.id === 'auditor' },
      },
    });
    const ids: string[] = [];
    for (const [tool, id, tenantId, assistant] of [
      ['look', 'ann', 'A'],
      ['fail', 'ann', 'A', 'clerk'],
      ['wire', 'bob', 'A'],
      ['fail', 'ann', 'B'],
      ['refund', 'cy'],
    ]) {
      const usage = { inputTokens: 1, outputTokens: 0, totalTokens: 1 };
      const done = { text: 'Done.', usage: { ...usage, inputTokens: 0 } };
      const model = scriptedModel([{ ...callsTool(tool!), usage }, done], { price: { input: 1e6, output: 0 } });
      ids.push((await app.orchestrator.run('Call 13800138000.', { user: { id, tenantId }, assistant, model })).id);
    }
    return { ...app, ids };
  }

  it('finds them by each filter, latest first and in pages', async () => {
    const { orchestrator, ids } = await withRuns();
    const found = async (options) => (await orchestrator.findRuns(options)).map(({ id }) => ids.indexOf(id));
    expect(
      await Promise.all(
        [
          {},
          { tenant: 'A' },
          { tenant: null },
          { tenant: undefined },
          { userId: 'ann' },
          { userId: 'ann', tenant: 'B' },
          { tool: 'fail' },
          { status: 'awaiting_approval' },
          { since: Date.now() + 1_000 },
          { limit: 2, before: ids[3] },
        ].map(found),
      ),
    ).toEqual([[4, 3, 2, 1, 0], [2, 1, 0], [4], [4], [3, 1, 0], [3], [3, 1], [4], [], [2, 1]]);
    expect((await rejectionOf(found({ tenant: 'A', before: ids[3] }))).code).toBe('invalid_input');
    expect((await rejectionOf(found({ status: 'done' }))).message).toContain('status');
    expect((await rejectionOf(found({ userId: undefined }))).message).toContain('leave it out');
  });

  it('counts calls as they stand now', async () => {
    const { orchestrator } = await withRuns();
    const rows = async (options) =>
      Object.fromEntries((await orchestrator.stats(options)).map(({ key, ...row }) => [key, Object.values(row)]));
    expect(await rows({ by: 'tenant' })).toEqual({ A: [3, 3, 1, 1, 3], B: [1, 1, 1, 0, 1], null: [1, 1, 0, 0, 1] });
    await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, { error: 'Never arrived.' });
    expect([await rows({ by: 'assistant', tenant: 'A' }), await rows({ by: 'tool', tenant: 'A' })]).toEqual([
      { default: [2, 2, 1, 0, 2], clerk: [1, 1, 1, 0, 1] },
      { look: [1, 1, 0, 0, 1], fail: [1, 1, 1, 0, 1], wire: [1, 1, 1, 0, 1] },
    ]);
  });

  it("shows them to an auditor only, within the auditor's tenant, and masked", async () => {
    const { url, ids } = await withRuns();
    const paths = [
      'audit/runs?tenant=B',
      'audit/stats?by=tenant',
      `audit/runs/${ids[0]}/events`,
      `runs/${ids[0]}/case`,
    ];
    const ask = (name, tenant) =>
      Promise.all(paths.map((path) => get(`${url}/inspector/${path}`, { 'x-user': name, 'x-tenant': tenant })));
    const statuses = async (name, tenant) => (await ask(name, tenant)).map(({ status }) => status);
    expect([await statuses('bob', 'A'), await statuses('ann', 'A'), await statuses('auditor', 'B')]).toEqual([
      [403, 403, 403, 403],
      [403, 403, 403, 200],
      [200, 200, 404, 404],
    ]);

    const texts = await Promise.all((await ask('auditor', 'A')).map((response) => response.text()));
    expect(JSON.parse(texts[0]!).runs.map(({ tenant }) => tenant)).toEqual(['A', 'A', 'A']);
    expect(texts[2]).toMatch(/\[phone:[^]*\[private:/);
    expect(texts.join()).not.toMatch(/13800138000|Wensan/);
    expect((await jsonOf((await ask('auditor', 'HQ'))[0])).runs).toMatchObject([{ id: ids[3] }]);
  });
});
