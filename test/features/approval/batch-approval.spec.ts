import { jest } from '@jest/globals';
import {
  Body,
  ConflictException,
  Controller,
  Injectable,
  Param,
  ParseIntPipe,
  Post,
  Scope,
  UseGuards,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { Transform } from 'class-transformer';
import { IsPositive, IsString } from 'class-validator';
import { Arg, Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { z } from 'zod';
import { answersOf, boot, fields, read, statusesOf, write } from '../../support/boot.js';

const [user, boss] = [{ id: 'u1' }, { id: 'boss' }];
const refunds = (forEach) => ({ id: 'all', tool: 'refund', forEach, args: { amount: '${item}' } });
const refundOf = (amount, more = {}) => ({ tool: 'refund', args: { amount }, ...more });
const amountsOf = ({ approvals }) => approvals.map(({ args }) => args.amount);

/** A refund of 13 fails. */
async function bootDesk({ approval = {}, refund = {}, tools = [], turns = [], ...options }: any = {}) {
  const paid: unknown[] = [];
  const pay = async (args) => {
    if (args.amount === 13) throw new ToolError('Unlucky.');
    return (paid.push(args.amount), args);
  };
  const app = await boot({
    store: memoryStore(),
    model: scriptedModel(turns),
    loadUser: (id) => ({ id }),
    tools: [
      write('refund', pay, {
        parameters: fields({ amount: 'number' }),
        approval: { by: () => true, ...approval },
        ...refund,
      }),
      write('note', () => paid.push('note')),
      read('look'),
      ...tools,
    ],
    ...options,
  });
  /** Approves all, apart from what `others` says for an approval's place. */
  const decide = ({ id, approvals }, others = {}) =>
    app.orchestrator.resume(id, {
      user: boss,
      decisions: approvals.map(({ callId }, n) => ({ callId, approve: true, ...others[n] })),
    });
  return { ...app, paid, decide, plan: (...steps) => app.orchestrator.runPlan({ steps }, { user }) };
}

describe('one round', () => {
  it('approves 200 refunds, with one denied and one edited, which run in order', async () => {
    const amounts = Array.from({ length: 200 }, (_, n) => n + 100);
    const { orchestrator, decide, paid } = await bootDesk({
      turns: [runsPlan([refunds(amounts), { tool: 'note' }]), 'Done.'],
    });
    const parked = await orchestrator.run('Refund them.', { user });
    expect([amountsOf(parked), amountsOf({ approvals: await orchestrator.listApprovals({ user: boss }) })]).toEqual([
      amounts,
      amounts,
    ]);

    const run = await decide(parked, { 5: { approve: false, reason: 'Fraud' }, 7: { args: { amount: 1 } } });
    expect([run.status, paid]).toEqual(['completed', amounts.with(7, 1).toSpliced(5, 1)]);
    expect(run.calls[7]).toMatchObject({ args: { amount: 1 }, decision: { by: 'boss', args: { amount: 1 } } });
    const [all, note] = answersOf(run)[0].steps;
    expect([all.counts, all.items[7].note, note.status]).toEqual([
      { ok: 199, denied: 1 },
      'The approver changed your arguments to {"amount":1}.',
      'skipped',
    ]);
  });

  it('lists what is known of later steps, and nothing that rests on a result to come', async () => {
    const { plan, decide, paid } = await bootDesk({ approval: { when: ({ amount }) => amount !== 2 } });
    const holds = (right) => ({ when: [{ left: '${seen.result.n}', op: '==', right }] });
    const first = await plan(
      { id: 'seen', tool: 'look', args: { n: 9 } },
      refundOf(1, { id: 'one' }),
      refundOf(2),
      { tool: 'note' },
      refundOf('${seen.result.n}'),
      refundOf(4, holds(9)),
      refundOf(5, holds(0)),
      refundOf('${one.result.amount}'),
      refunds([6, 7]),
    );
    expect([amountsOf(first), paid]).toEqual([[1, 9, 4, 6, 7], []]);
    const second = await decide(first);
    expect([amountsOf(second), paid]).toEqual([[1], [1, 2, 'note', 9, 4]]);
    expect([(await decide(second)).status, paid.slice(5)]).toEqual(['completed', [1, 6, 7]]);
  });

  it('keeps the order when a later call is approved first', async () => {
    const { plan, decide, paid } = await bootDesk();
    const parked = await plan(refunds([1, 2, 3]));
    const rest = await decide({ ...parked, approvals: parked.approvals.slice(1) }, { 0: { approve: false } });
    expect([amountsOf(rest), paid]).toEqual([[1], []]);
    expect([statusesOf(await decide(rest)), paid]).toEqual([
      ['ok', 'denied', 'ok'],
      [1, 3],
    ]);
  });

  it('skips what follows a denied step or a failed element, approved or not', async () => {
    const { plan, decide, paid } = await bootDesk();
    const parked = await plan(refundOf(1), refundOf(2), refunds([3, 4]));
    const denied = await decide({ ...parked, approvals: parked.approvals.slice(0, 3) }, { 0: { approve: false } });
    expect([denied.status, statusesOf(denied), denied.calls[3]!.error!.code]).toEqual([
      'completed',
      ['denied', 'skipped', 'skipped', 'skipped'],
      'dependency_failed',
    ]);
    expect([statusesOf(await decide(await plan(refunds([13, 2, 3])), { 1: { approve: false } })), paid]).toEqual([
      ['failed', 'denied', 'skipped'],
      [],
    ]);
  });

  it('repeats no finished write because a later one was asked about first', async () => {
    const seat = { name: 'seat', client: true };
    const turns = [callsTool('note'), runsPlan([{ tool: 'seat' }, { tool: 'note' }, refundOf(1)]), 'Done.'];
    const { orchestrator, decide, paid } = await bootDesk({ tools: [seat], turns });
    const parked = await decide(await orchestrator.run('Go.', { user }));
    await orchestrator.resume(parked.id, { user, results: [{ callId: parked.waiting[0]!.callId, result: 1 }] });
    expect(paid).toEqual(['note', 1]);
  });
});

describe('a preview', () => {
  const preview = ({ amount }) => {
    if (amount > 100) throw new ConflictException('Only 100 is left.');
    if (amount === 7) throw new Error('The report server is down.');
    return { left: 100 - amount };
  };

  it('is shown, spares the approver what it refuses, and when broken hides nothing', async () => {
    const { plan, decide, logs } = await bootDesk({ approval: { preview } });
    const parked = await plan(refunds([500, 10, 600, 7, 20]), refundOf(1));
    expect(parked.approvals.map((one) => one.preview)).toEqual([{ left: 90 }, undefined, { left: 80 }]);
    const run = await decide(parked);
    expect([statusesOf(run), run.calls[2]!.error!.message]).toEqual([
      ['failed', 'ok', 'failed', 'ok', 'ok', 'skipped'],
      'Only 100 is left.',
    ]);
    expect(logs.join()).toContain('report server');
  });

  it('that refuses a later step is asked again in its turn, and nobody is asked about what follows', async () => {
    const { plan, decide } = await bootDesk({ approval: { preview } });
    const parked = await plan(refundOf(1), refundOf(500), refundOf(2));
    expect([amountsOf(parked), statusesOf(await decide(parked))]).toEqual([[1], ['ok', 'failed', 'skipped']]);
  });

  it('can be a method of the same provider, also a request-scoped one', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Stock {
      left = 9;
      @Tool({ approval: { preview: 'after' } })
      take(@Arg('count') _count: number) {}
      after({ count }, { user: owner }) {
        return [this.left - count, owner.id];
      }
    }
    const { plan } = await bootDesk({ providers: [Stock] });
    expect((await plan({ tool: 'take', args: { count: 2 } })).approvals[0]!.preview).toEqual([7, 'u1']);
  });
});

describe('changed arguments', () => {
  const isSmall = { canActivate: (context) => !(context.switchToHttp().getRequest().body.amount === 666) };
  class RefundDto {
    @IsPositive() amount!: number;
    @Transform(({ value }) => value.trim()) @IsString() reason!: string;
  }
  @Controller()
  class Orders {
    @Tool({
      approval: {
        by: (_boss, { args }) => args.amount < 1_000,
        preview: ({ amount }) => (amount === 999 ? Promise.reject(new ToolError('Too much.')) : amount),
      },
    })
    @Post(':id')
    @UseGuards(isSmall)
    @UsePipes(new ValidationPipe({ transform: true }))
    giveBack(@Param('id', ParseIntPipe) id: number, @Body() body: RefundDto) {
      return { id, amount: body.amount, reason: body.reason };
    }
  }

  it("meet a route's pipes and guards, its preview and by, and change nothing if refused", async () => {
    const { plan, decide, orchestrator, listen } = await bootDesk({ controllers: [Orders] });
    const args = { id: 1, amount: 5, reason: 'late' };
    const parked = await plan(refundOf(1), { tool: 'giveBack', args });
    const events = listen();
    for (const [changes, code, words] of [
      [{ amount: -1 }, 'invalid_input', 'positive'],
      [{ amount: undefined }, 'invalid_input', 'amount is required'],
      [{ extra: 1 }, 'invalid_input', 'not a known field'],
      [{ amount: 666 }, 'not_allowed', 'refused'],
      [{ amount: 999 }, 'invalid_input', 'Too much.'],
      [{ amount: 5_000 }, 'not_allowed', 'with these arguments'],
    ] as any) {
      const edit = { args: JSON.parse(JSON.stringify({ ...args, ...changes })) };
      await expect(decide(parked, { 1: edit })).rejects.toMatchObject({
        code,
        message: expect.stringContaining(words),
      });
    }
    expect([await orchestrator.get(parked.id, { user }), events]).toEqual([parked, []]);
    const run = await decide(parked, { 1: { args: { id: 2, amount: 6, reason: ' lost ' } } });
    expect(run.calls[1]!.result).toEqual({ id: 2, amount: 6, reason: 'lost' });
  });

  it('are in the form that was shown, so nothing is converted twice and a made-up id stays', async () => {
    const parameters = z.object({
      amount: z.number().transform((yuan) => yuan * 100),
      fee: z.number().transform((yuan) => yuan * 100),
      code: z.string().toUpperCase(),
      id: z.string().default(() => `${Math.random()}`),
    });
    const { plan, decide } = await bootDesk({ refund: { parameters } });
    const parked = await plan({ tool: 'refund', args: { amount: 5, fee: 1, code: 'a' } });
    const shown = parked.approvals[0]!.args;
    const run = await decide(parked, { 0: { args: { ...shown, amount: 300, code: 'b' } } });
    expect(run.calls[0]!.result).toEqual({ amount: 300, fee: 100, code: 'B', id: shown.id });
  });

  it('cannot change what is bound, or what a prerequisite was run for', async () => {
    const order = read(
      'order',
      jest.fn(() => ({ account: 'A' })),
      { parameters: fields({ id: 'integer' }) },
    );
    const refund = {
      parameters: fields({ amount: 'number', account: 'string', id: 'integer' }),
      dependsOn: [{ tool: 'order', bindings: { account: 'result.account', id: 'args.id' } }],
    };
    const { plan, decide } = await bootDesk({ tools: [order], refund });
    const parked = await plan({ tool: 'refund', args: { amount: 5, id: 1 } });
    for (const changes of [{ account: 'B' }, { id: 2 }])
      await expect(decide(parked, { 0: { args: { ...parked.approvals[0]!.args, ...changes } } })).rejects.toThrow(
        'is bound',
      );
    expect((await decide(parked, { 0: { args: { amount: 4, id: 1 } } })).calls[1]!.result).toEqual({
      amount: 4,
      account: 'A',
      id: 1,
    });
  });
});

describe('a changed value that the schema converts', () => {
  const cents = z
    .number()
    .min(10)
    .max(1_000)
    .transform((yuan) => yuan * 100);
  const escaped = z.string().transform((text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;'));
  const withTotal = z.object({ a: z.number(), price: z.number() }).transform((o) => ({ ...o, total: o.a * o.price }));

  it.each<[string, any, object, unknown, unknown]>([
    ['meets the limits', z.object({ a: cents }), { a: 20 }, 10, expect.stringMatching(/refused.*10/)],
    ['can be any that fits them', z.object({ a: cents }), { a: 20 }, 1_500, { a: 1_500 }],
    ['is not left unescaped', z.object({ a: escaped }), { a: 'x' }, '<b>', expect.stringContaining('converted')],
    ['stays a list', z.object({ a: z.string().transform((s) => s.split(',')) }), { a: 'x,y' }, ['x'], { a: ['x'] }],
    ['changes what is derived from it', withTotal, { a: 10, price: 5 }, 1, { a: 1, price: 5, total: 5 }],
  ])('%s', async (_name, parameters, args, a, wanted) => {
    const { plan, decide } = await bootDesk({ refund: { parameters } });
    const parked = await plan({ tool: 'refund', args });
    const outcome = await decide(parked, { 0: { args: { ...parked.approvals[0]!.args, a } } }).then(
      ({ calls }) => calls[0]!.result,
      ({ message }) => message,
    );
    expect(outcome).toEqual(wanted);
  });
});
