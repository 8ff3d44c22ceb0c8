// `manual.ts` is a copy of examples/existing-app.ts.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { DataSource } from 'typeorm';
import { SECRET, serve } from './serve.js';

void test("the manual's application answers, approves and rolls back", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'manual-'));
  process.chdir(folder);
  process.env.JWT_SECRET = SECRET;
  const { AppModule, Invoice, User } = await import('./manual.js');
  const { app, send } = await serve(AppModule, 'express');
  t.after(() => app.close().then(() => rmSync(folder, { recursive: true })));
  const { manager } = app.get(DataSource);
  const staff = [
    ['clerk', 'clerk', 1],
    ['boss', 'manager', 1],
    ['rival', 'manager', 2],
    ['guest', 'viewer', 1],
  ] as const;
  await manager.insert(
    User,
    staff.map(([id, role, tenantId]) => ({ id, role, tenantId })),
  );
  await manager.insert(
    Invoice,
    [1, 2].map((id) => ({ id, tenantId: id, amount: 900 })),
  );

  const orchestrator = app.get(OrchestratorService);
  const ask = async (id, tool, args) => {
    const model = scriptedModel([callsTool(tool, args), 'Done.']);
    const user = await manager.findOneByOrFail(User, { id });
    return { ...(await orchestrator.run('Go.', { user, model })), model, user };
  };
  const refunded = async () => (await send('clerk', 'GET', '/invoices/1')).body.refunded;
  assert.equal((await send('nobody', 'GET', '/orchestrator/tools')).status, 401);
  assert.deepEqual(
    (await send('guest', 'GET', '/orchestrator/tools')).body.tools.map(({ name }) => name),
    ['getInvoice'],
  );
  assert.equal((await ask('clerk', 'getInvoice', { id: 2 })).calls[0].error!.message, 'There is no such record.');
  assert.equal((await ask('clerk', 'refund', { id: 1, amount: 600.001 })).calls[0].error!.code, 'invalid_arguments');
  assert.equal((await ask('clerk', 'refund', { id: 1, amount: 20 })).calls[0].status, 'ok');

  const { id, approvals, model } = await ask('clerk', 'refund', { id: 1, amount: 600 });
  const approve = async (approver) =>
    orchestrator.resume(id, {
      model,
      user: await manager.findOneByOrFail(User, { id: approver }),
      decisions: [{ callId: approvals[0].callId, approve: true }],
    });
  await assert.rejects(approve('rival'), { code: 'not_found' });
  assert.equal((await send('boss', 'GET', '/orchestrator/approvals')).body.approvals.length, 1);
  assert.equal(await refunded(), 20);
  assert.equal((await approve('boss')).calls[0].status, 'ok');
  assert.equal((await ask('clerk', 'refund', { id: 1, amount: 400 })).calls[0].error!.code, 'business_error');
  assert.equal(await refunded(), 620);

  // A constraint that is checked only at COMMIT.
  await manager.query('CREATE TABLE audit (who TEXT REFERENCES user (id) DEFERRABLE INITIALLY DEFERRED)');
  await manager.query("CREATE TRIGGER audited AFTER UPDATE ON invoice BEGIN INSERT INTO audit VALUES ('nobody'); END");
  assert.equal((await ask('clerk', 'refund', { id: 1, amount: 1 })).calls[0].status, 'unknown');
  assert.equal(await refunded(), 620);
});
