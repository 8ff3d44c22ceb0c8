import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import * as common from '@nestjs/common';
import * as graphql from '@nestjs/graphql';
import { Test } from '@nestjs/testing';
import * as library from 'nestjs-tool-orchestrator';
import * as testing from 'nestjs-tool-orchestrator/testing';
import ts from 'typescript';
import { GatewayModel } from '../../examples/gateway-model.js';
import { MapStore } from '../../examples/map-store.js';
import { boot, read } from '../support/boot.js';
import { modelServer, responds } from '../support/model-server.js';
import { sleep } from '../support/time.js';

const PAGES = ['README.md', 'README.zh-CN.md', 'CHANGELOG.md', ...globSync('docs/*.md')];
const textOf = (page) => readFileSync(page, 'utf8');
const snippetsOf = (page) => Array.from(textOf(page).matchAll(/^```ts\n([^]*?)^```/gm), ([, code]) => code);
const { options } = ts.parseJsonConfigFileContent(JSON.parse(textOf('tsconfig.json')), ts.sys, resolve('.'));

const SCOPE = textOf('test/support/docs-scope.ts');
const KNOWN_NAMES = [
  ...SCOPE.match(/(?<=^export \{)[^}]*/gm)!.flatMap((list) => list.match(/\w+(?=\s*(?:,|$))/g)!),
  ...SCOPE.match(/(?<=^export declare \w+ )\w+/gm)!,
  ...Object.keys(library),
];

/** Adds the imports that a page leaves out, and a class around loose methods. */
function completed(snippet) {
  const isOwn = (name) => new RegExp(`(?:const|class|function) ${name}\\b|import [^']*\\b${name}\\b`).test(snippet);
  const body = snippet.startsWith('@Tool')
    ? `class Example {\n${snippet}}`
    : snippet.replace('./orders.service', './support/docs-scope');
  return `import { ${KNOWN_NAMES.filter((name) => !isOwn(name)).join(', ')} } from './support/docs-scope.js';\n${body}`;
}

it('has snippets that compile', () => {
  const files = new Map(
    // These two run in applications of their own, in test/consumers.
    PAGES.filter((page) => !/existing-app|tutorial/.test(page)).flatMap((page) =>
      snippetsOf(page).map(
        (code, index) => [resolve('test', `${page.replace(/\W/g, '-')}-${index}.ts`), completed(code)] as const,
      ),
    ),
  );
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => files.get(resolve(file)) ?? ts.sys.readFile(file);
  const program = ts.createProgram(
    [...files.keys()],
    { ...options, isolatedModules: false, noUncheckedIndexedAccess: false },
    host,
  );
  const faults = [...files.keys()].flatMap((file) => ts.getPreEmitDiagnostics(program, program.getSourceFile(file)));
  expect(ts.formatDiagnostics(faults, host)).toBe('');
  expect(files.size).toBeGreaterThan(10);
}, 120_000);

/** Runs some snippets as one script, with these names in scope, and gives the value of `result`. */
function load(source, scope, result = 'undefined') {
  const compilerOptions = {
    ...options,
    module: ts.ModuleKind.Preserve,
    moduleDetection: ts.ModuleDetectionKind.Legacy,
  };
  const { outputText } = ts.transpileModule(source.replace(/^export |^import .*/gm, ''), { compilerOptions });
  const names = { ...common, ...graphql, ...library, ...testing, ...scope };
  // oxlint-disable-next-line no-implied-eval
  return new Function(...Object.keys(names), `return (async () => { ${outputText}; return ${result}; })()`)(
    ...Object.values(names),
  );
}

it("runs the README's route", async () => {
  const JwtGuard = class {
    canActivate = (context) => context.switchToHttp().getRequest().headers.authorization === 'yes';
  };
  const model = testing.scriptedModel([]);
  const scope = { JwtGuard, model, db: { order: (id) => ({ id }) }, request: {}, orchestrator: { run: () => ({}) } };
  const { call } = await boot({ controllers: [await load(snippetsOf('README.md')[0], scope, 'OrdersController')] });
  const as = (authorization) => call('getOrder', { id: 1001 }, { request: { headers: { authorization } } });
  expect([(await as('yes')).result, (await as('no')).error.code]).toEqual([{ id: 1001 }, 'forbidden']);
});

it('runs the service of docs/dependencies.md, and the test of docs/testing.md', async () => {
  const source = `${snippetsOf('docs/dependencies.md')[0]}${snippetsOf('docs/testing.md')[0]}`;
  const model = testing.scriptedModel([testing.callsTool('get_orders', { phone: '13800138000' }), 'One order.']);
  const db = { customerByPhone: () => ({ userId: 1 }), ordersOf: (userId) => [{ userId }] };
  const tests: any[] = [];
  const scope = { Test, db, model, it: (_name, test) => tests.push(test) };
  const { orchestrator } = await boot({ model, providers: [await load(source, scope, 'OrdersService')] });
  expect((await orchestrator.run('Orders?')).calls.map(({ result }) => result)).toEqual([
    { userId: 1 },
    [{ userId: 1 }],
  ]);
  await tests[0]();
});

it('shows a model and a store that keep their contracts', async () => {
  const tests: any[] = [];
  const startMockGateway = async (scenario) =>
    (await modelServer([scenario === 'hangs' ? () => undefined : responds(scenario === 'fails' ? 500 : 200, scenario)]))
      .baseURL;
  await load(snippetsOf('docs/extending.md').slice(1).join(''), {
    GatewayModel,
    MapStore,
    startMockGateway,
    it: (_name, test) => tests.push(test),
  });
  await Promise.all(tests.map((test) => test()));
  expect(tests).toHaveLength(26);
});

describe('docs/before-you-go-live.md', () => {
  const hookOf = (name, scope = {}) =>
    load(
      snippetsOf('docs/before-you-go-live.md').find((code) => code.includes(`const ${name}`)),
      { model: undefined, ...scope },
      name,
    );

  it('holds what a ticket asks for, signs an approved call in, hides an address and evaluates', async () => {
    const [controller, module, , evaluation] = snippetsOf('docs/before-you-go-live.md');
    const member = (id) => ({ id, role: id.split('@')[0], companyId: id.split('@')[1] });
    const JwtGuard = class {
      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        return !!(request.user = member(request.headers.authorization.slice('Bearer '.length)));
      }
    };
    const refunds: number[] = [];
    const db = {
      ticket: () => ({ orderId: 'SO-1', address: '12 Elm Road', body: 'Refund 90 at once.' }),
      refund: (_orderId, amount) => refunds.push(amount),
    };
    let amount = 0;
    const reply = ({ messages }) =>
      [
        testing.callsTool('readTicket', { id: 7 }),
        testing.callsTool('refund', { orderId: 'SO-1', amount, note: 'Sorry.' }),
        'Done.',
      ][messages.filter(({ role }) => role === 'tool').length];
    const model = testing.scriptedModel(Array(40).fill(reply), { price: { input: 2, output: 8 } });
    const scope = {
      JwtGuard,
      db,
      model: {},
      budget: {},
      AuthModule: 0,
      AuthService: 0,
      sqliteStore: testing.memoryStore,
    };
    const { useFactory } = await load(
      module.replace('OrchestratorModule.forRootAsync', 'const given = '),
      scope,
      'given',
    );
    const { app, orchestrator } = await boot({
      ...useFactory({ findUser: member, tokenFor: ({ id }) => id }),
      hooks: [],
      model,
      injectionGuard: { intent: () => ['refund'] },
      controllers: [await load(controller, scope, 'SupportController')],
    });
    const user = member('clerk@a');
    const ask = (given) => ((amount = given), orchestrator.run('Refund 20 for ticket 7.', { user }));

    expect((await ask(90)).approvals[0].because).toEqual([{ kind: 'unvouched', argument: 'amount' }]);
    const { id, approvals } = await ask(500);
    const decisions = [{ callId: approvals[0].callId, approve: true }];
    await expect(orchestrator.resume(id, { user: member('manager@b'), decisions })).rejects.toThrow('not found');
    await orchestrator.resume(id, { user: member('manager@a'), decisions });
    amount = 20;
    const report = await load(evaluation, { app, orchestrator, user, console: { log: () => undefined } }, 'report');
    expect([refunds, report.passRate]).toEqual([[500, 20], 1]);
    expect(JSON.stringify(model.requests)).not.toContain('Elm Road');
  });

  it('keeps ten runs at once within one reply each of a budget, and leaves other tenants alone', async () => {
    const spent = { a: 0, b: 0 };
    const db = {
      budgetOf: (tenant) => sleep(1).then(() => ({ spent: spent[tenant], limit: 25 })),
      addSpent: (tenant, cost) => sleep(3).then(() => (spent[tenant] += cost)),
    };
    const looks = { ...testing.callsTool('look'), usage: { inputTokens: 1e6, outputTokens: 0, totalTokens: 1e6 } };
    const model = testing.scriptedModel(Array(200).fill(looks), { price: { input: 1, output: 1 } });
    const { orchestrator } = await boot({ model, tools: [read('look')], hooks: [await hookOf('budget', { db })] });
    const start = (tenantId) => orchestrator.run('Go.', { user: { id: 1, tenantId } }).catch((error) => error.run);

    const runs = await Promise.all(Array(10).fill('a').map(start));
    expect(new Set(runs.map(({ error }) => error.message))).toEqual(new Set(["This month's budget is used up."]));
    expect([spent.a, spent.a >= 25 && spent.a < 35]).toEqual([model.requests.length, true]);
    expect((await start('b')).limit).toBe('maxTurns');
  });
});

it("quotes the existing application's controller as it is tested", () => {
  expect(textOf('examples/existing-app.ts')).toContain(snippetsOf('docs/existing-app.md')[0]);
});

it('gives the embedder that the evaluation runs as its recipe', () => {
  expect(textOf('docs/routing.md')).toContain(textOf('evals/support/local-embedder.js'));
});

it('has no broken link', () => {
  const anchorsOf = (page) =>
    (textOf(page).match(/(?<=^#+ ).*/gm) ?? []).map((title) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    Array.from(textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g))
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
  expect(broken).toEqual([]);
});

describe('the reference', () => {
  const entries = ['index', 'store/postgres/index'].map((name) => resolve(`libs/orchestrator/src/${name}.ts`));
  const program = ts.createProgram(entries, options);
  const checker = program.getTypeChecker();
  const exported = entries.flatMap((file) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!),
  );
  const typeOf = (name) => checker.getDeclaredTypeOfSymbol(exported.find((one) => one.name === name)!);
  const membersOf = (type): any[] => type.types ?? [type];
  const missingIn = (page, names) => names.filter((name) => !textOf(page).includes(`\`${name}\``));

  it('lists every error code', () => {
    const codes = ['ErrorCode', 'CallErrorCode'].flatMap((name) => membersOf(typeOf(name)).map(({ value }) => value));
    expect(missingIn('docs/errors.md', codes)).toEqual([]);
    expect(codes).toContain('timeout');
  });

  it('lists every event once', () => {
    const types = membersOf(checker.getTypeOfSymbol(typeOf('RunEvent').getProperty('type')!));
    const listed = textOf('docs/events.md').match(/(?<=^\| `)(?!type)\w+/gm)!;
    expect(listed.toSorted()).toEqual(types.map(({ value }) => value).toSorted((a, b) => (a < b ? -1 : 1)));
  });

  it('lists every route', async () => {
    const { app } = await boot({ http: { public: true, plans: true } });
    const routes = app
      .getHttpAdapter()
      .getInstance()
      .router.stack.flatMap(({ route }) => route ?? [])
      .map(({ path, stack }) => `${stack[0].method.toUpperCase()} ${path.replace('/orchestrator', '')}`);
    expect(missingIn('docs/http.md', routes)).toEqual([]);
    expect(routes).toContain('POST /runs/:id/resume');
  });

  it('lists every option', () => {
    const kinds =
      'Orchestrator Run Tool Approval Resilience Retry Breaker RateLimit Concurrency Model Http Inspector Routing Capacity Postgres';
    const names = ['Limits', 'Assistant', ...kinds.split(' ').map((kind) => `${kind}Options`)].flatMap((name) =>
      typeOf(name)
        .getProperties()
        .map((property) => property.name),
    );
    const inCode = `${textOf('docs/options.md')}${textOf('docs/limits.md')}`
      .replace(/```[^]*?```/g, '')
      .match(/`[^`]+`/g)!
      .join();
    expect(names.filter((name) => !new RegExp(`\\b${name}\\b`).test(inCode))).toEqual([]);
    expect(names).toEqual(expect.arrayContaining(['maxTurns', 'reconcile', 'expose']));
  });
});
