import { randomUUID } from 'node:crypto';
import type { INestApplicationContext } from '@nestjs/common';
import { from, lastValueFrom, mergeMap } from 'rxjs';
import { faultOfTrial } from '../features/evaluation/judge.js';
import { Recording } from '../features/evaluation/recording.js';
import type { EvalCase } from '../features/evaluation/to-case.js';
import { UnsavedJournal } from '../run/journal.js';
import { RunFactory } from '../run/run-factory.js';
import { advance } from '../run/run-loop.js';
import { RunStop } from '../run/run-stop.js';
import { toMessages } from '../run/settings/input.js';
import { checkRunOptions, type RunOptions } from '../run/settings/options.js';
import { innermost, type Listener } from '../run/state/events.js';
import { emptyState } from '../run/state/state.js';
import { ConfigurationError } from '../types/errors.js';
import type { Usage } from '../types/run.js';
import { addUsage } from '../types/usage.js';
import { aCount, aListOf, aName, anObject, anything, aString, oneOf, rule, shape } from '../util/check-options.js';
import { withoutUndefined } from '../util/json.js';
import { messageOf, quote } from '../util/text.js';
export interface EvaluateOptions extends Pick<RunOptions, 'user' | 'assistant' | 'model' | 'system' | 'limits'> {
  cases: readonly EvalCase[];
  /** How often each case is run. Default: 1. */
  trials?: number;
  /** How many trials run at once. Default: 1. */
  concurrency?: number;
  /** With `'live'`, a read that has no recorded outcome really runs. */
  reads?: 'recorded' | 'live';
  /** An earlier report, to find regressions against. */
  baseline?: Pick<EvalReport, 'cases'>;
}

export interface EvalReport {
  /** The share of all trials that passed. */
  passRate: number;
  /** To the model, without their retries. */
  requests: number;
  usage: Usage;
  /** `why` is the fault of the first trial that failed. */
  cases: { name: string; passed: number; trials: number; why?: string }[];
  /** The names of the cases that pass less often than in `baseline`. */
  regressions: string[];
}

const aCase = shape(
  {
    name: aName,
    input: anything,
    assistant: aName,
    recorded: aListOf(
      shape({ tool: aName, args: anObject, result: anything, privateValues: aListOf(aString), error: anything }, [
        'tool',
      ]),
    ),
    expect: shape({
      writes: aListOf(shape({ tool: aName, args: anObject }, ['tool'])),
      answerIncludes: (value, place) => aListOf(aString)([value].flat(), place),
    }),
  },
  ['name', 'expect'],
);
const checkOptions = shape(
  {
    cases: (cases, place) => (
      aListOf(aCase)(cases, place),
      rule('a number of at least 1', (count) => count > 0)((cases as []).length, `${place}.length`)
    ),
    trials: aCount,
    concurrency: aCount,
    reads: oneOf('recorded', 'live'),
    baseline: rule('an earlier report', (report) => Array.isArray(report?.cases)),
    // These are checked as a run's.
    ...Object.fromEntries(['user', 'assistant', 'model', 'system', 'limits'].map((name) => [name, anything])),
  },
  ['cases'],
);

/** Asks the application's assistant each case's question. No write runs, and nothing is stored. */
export async function evaluate(
  app: Pick<INestApplicationContext, 'get'>,
  options: EvaluateOptions,
): Promise<EvalReport> {
  checkOptions(options, 'evaluate(): options');
  const { cases, trials = 1, concurrency = 1, reads, baseline, ...runOptions } = options;

  checkRunOptions(runOptions, 'evaluate(): options');
  const twice = [...Map.groupBy(cases, ({ name }) => name)].find(([, named]) => named.length > 1);
  if (twice)
    throw new ConfigurationError(`Two cases are named ${quote(twice[0])}. Reports are compared by these names.`);
  for (const { name, input } of cases) toMessages(input, `The input of the case ${quote(name)}`);

  const factory = app.get(RunFactory, { strict: false });
  const report: EvalReport = { passRate: 0, requests: 0, usage: emptyState('').usage, cases: [], regressions: [] };
  const countRequest: Listener = (event) => {
    if (innermost(event).type === 'asking') report.requests++;
  };
  async function play(
    { input, assistant, recorded = [], expect }: EvalCase,
    row: EvalReport['cases'][number],
  ): Promise<void> {
    const { run, started } = await factory.create(
      randomUUID(),
      { input },
      withoutUndefined({ ...runOptions, assistant: runOptions.assistant ?? assistant }),
      new RunStop(),
      countRequest,
    );
    // Its made-up writes must not reach an audit log by `events$`.
    run.journal = new UnsavedJournal(countRequest);
    run.recording = new Recording(recorded, reads === 'live');
    run.record(started);
    const failure = await advance(run).then(() => undefined, messageOf);
    const why = failure === undefined ? faultOfTrial(run, expect) : `The run failed: ${failure}`;
    report.usage = addUsage(report.usage, run.state.usage);
    if (why === undefined) row.passed++;
    else row.why ??= why;
  }

  report.cases = cases.map(({ name }) => ({ name, passed: 0, trials }));
  const plays = cases.flatMap((one, index) =>
    Array.from({ length: trials }, () => () => play(one, report.cases[index]!)),
  );
  await lastValueFrom(from(plays).pipe(mergeMap((start) => start(), concurrency)));
  const before = new Map(baseline?.cases.map((row) => [row.name, row.passed / row.trials]));
  report.passRate = report.cases.reduce((sum, { passed }) => sum + passed, 0) / plays.length;
  report.regressions = report.cases.flatMap(({ name, passed }) =>
    passed / trials < (before.get(name) ?? 0) ? name : [],
  );
  return report;
}

/** As a table in Markdown, which also reads well in a terminal. */
export function formatReport({ passRate, requests, usage, cases, regressions }: EvalReport): string {
  const cell = (text: string): string => text.replace(/[\s\p{Cc}]+/gu, ' ').replaceAll('|', '\\|');
  const rows = cases.map(
    ({ name, passed, trials, why = '' }) =>
      `| ${passed}/${trials}${regressions.includes(name) ? ' worse' : ''} | ${cell(name)} | ${cell(why)} |`,
  );
  const cost = usage.cost === undefined ? '' : `, cost ${Number(usage.cost.toPrecision(3))}`;
  const total = `${Math.floor(100 * passRate)}% passed. Regressions: ${regressions.length}. Requests: ${requests}, tokens ${usage.totalTokens}${cost}.`;
  return ['| Passed | Case | Why not |', '| --- | --- | --- |', ...rows, '', total].join('\n');
}
