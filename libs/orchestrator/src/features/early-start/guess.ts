import type { CallDelta } from '../../model/model.js';
import type { CallRequest } from '../../plan/compile/compile.js';
import type { Author, CallNames } from '../../plan/parse/references.js';
import { StepReader } from '../../plan/parse/syntax.js';
import { keyOfTemplate, parseCallTemplate } from '../../plan/parse/template.js';
import { linkReferences, newStep, type Step, waitsFor } from '../../plan/step.js';
import { parseArguments } from '../../schema/arguments/parse-arguments.js';
import { RUN_PLAN } from '../../tools/options.js';
import type { Toolset } from '../../tools/toolset.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { StreamedObjects } from './streamed-json.js';

/** Reads one call of a reply as it arrives, and gives the reads in it that are safe to start already. */
export class CallGuesser {
  private readonly objects: StreamedObjects;
  private readonly plan?: StepReader;
  /** The ids of the steps guessed so far, by their labels. */
  private readonly labels = new Map<string, string>();
  private isStopped = false;

  constructor(
    private readonly id: string,
    name: string,
    private readonly toolset: Toolset,
    private readonly author: Author,
    plansAreOn: boolean,
  ) {
    this.plan = plansAreOn && name === RUN_PLAN ? new StepReader(id) : undefined;
    this.objects = new StreamedObjects(this.plan && 'steps');
    this.isStopped = !this.plan && !this.isSpeculative(name);
  }

  push({ name, arguments: piece }: CallDelta): Step[] {
    if (this.isStopped) return [];
    return this.objects.push(piece).flatMap((text) => {
      const value = parseArguments(text, false);
      const request = this.plan?.read(value) ?? { id: this.id, toolName: name, args: value };
      // What follows a write waits for it, and a plan with a fault will not run.
      this.isStopped ||=
        value instanceof CallFailure || !!this.plan?.faults.length || !this.isSpeculative(request.toolName);
      return (!this.isStopped && this.guess(request)) || [];
    });
  }

  private isSpeculative(name: string): boolean {
    const tool = this.toolset.find(name);
    return tool !== undefined && EFFECTS[tool.spec.effect].isSpeculative;
  }

  private guess({ id, toolName, label, args, forEach, when = [], after = [] }: CallRequest): Step | undefined {
    const tool = this.toolset.find(toolName)!;
    if (args instanceof CallFailure || forEach !== undefined || when.length || tool.spec.dependsOn.length)
      return undefined;
    // Some servers send `{}` first, and the real arguments after it.
    if (Object.keys(args).length === 0 || tool.approval || tool.waits || tool.workflow) return undefined;

    let isSound = true;
    // A step that waits for a call that was not guessed never starts early.
    const resolve = (name: string): string => this.labels.get(name) ?? '';
    const names: CallNames = {
      author: this.author,
      resolve,
      has: () => true,
      isTool: () => true,
      isForEach: () => false,
      item: this.plan && 'unbound',
    };
    const template = parseCallTemplate(args, tool, names, () => (isSound = false));
    const step = newStep({ id, toolName: tool.spec.name, tool, label, template, after: after.map(resolve) });
    if (!isSound) return undefined;
    linkReferences(step);
    if (label !== undefined) this.labels.set(label, id);
    return step;
  }
}

/** True if the finished reply holds the very call that was guessed, waiting for the same steps. */
export function isSameCall(guessed: Step, real: Step): boolean {
  const { tool } = real;
  if (!tool || tool.spec !== guessed.tool?.spec || real.control || real.faults.length > 0) return false;
  const keyOfStep = (step: Step): string =>
    `${waitsFor(step).sort().join()} ${keyOfTemplate(step.template, tool.offered)}`;
  return keyOfStep(guessed) === keyOfStep(real);
}
