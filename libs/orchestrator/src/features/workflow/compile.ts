import { faultsOfPlan, missingUndos, orderWrites } from '../../plan/compile/check.js';
import { compile, type Compiled, stepsOf } from '../../plan/compile/compile.js';
import { isSelection, pathOfSelection } from '../../plan/evaluate/show.js';
import { type Reference, whileResolving } from '../../plan/parse/references.js';
import { describeStep, parsePlan, planToJson } from '../../plan/parse/syntax.js';
import { referencesOf } from '../../plan/parse/template.js';
import { referencesIn, type Step } from '../../plan/step.js';
import { pathFailure } from '../../schema/path/select.js';
import { checkShown, elementShape, listShape, type Shape, shapeAt, shapeOfAll } from '../../schema/path/shape-at.js';
import type { JsonSchema } from '../../schema/validator.js';
import { fieldNamesOf } from '../../tools/depends-on.js';
import type { WorkflowChecker } from '../../tools/registry.js';
import type { Tool, WorkflowPlan } from '../../tools/tool.js';
import type { ToolFinder } from '../../tools/toolset.js';
import { ConfigurationError } from '../../types/errors.js';
import { DEFAULT_LIMITS } from '../../types/run.js';
import { ownValue } from '../../util/json.js';
import { messageOf, quote } from '../../util/text.js';

/** The steps of one call of a workflow. They see only each other and that call's arguments. */
export function compileWorkflow(
  { plan, isAtomic }: WorkflowPlan,
  { id, again }: Pick<Step, 'id' | 'again'>,
  find: ToolFinder['find'],
): Compiled[] {
  const { requests } = parsePlan(plan, id, Infinity, true);
  for (const [index, request] of requests.entries())
    Object.assign(request, { nth: index + 1, again: request.again || again });
  const compiled = compile(requests, {
    turn: 1,
    toolset: { find, suggestions: () => [] },
    history: new Map(),
    author: { is: 'program', workflow: id },
    callsLeft: Infinity,
  });
  orderWrites(stepsOf(compiled), isAtomic);
  return compiled;
}

function refuse(place: string, faults: readonly string[]): void {
  if (faults.length > 0) throw new ConfigurationError(`${place} is unsound:\n  ${faults.join('\n  ')}`);
}

export const workflowChecker: WorkflowChecker = {
  read(given, origin) {
    const json = planToJson(given, DEFAULT_LIMITS.maxValueBytes);
    const plan = 'value' in json ? json.value : undefined;
    const { requests, faults, isAtomic = false } = parsePlan(plan, '', Infinity, true);
    refuse(`The plan of ${origin}`, 'fault' in json ? [json.fault] : faults);
    const toolNames = requests.map(({ toolName }) => toolName);
    return { plan, isAtomic, toolNames, endsInForEach: requests.at(-1)!.forEach !== undefined };
  },

  check(tool, find) {
    const { workflow, spec } = tool;
    const compiled = compileWorkflow(workflow!, { id: 'workflow' }, find);
    refuse(`The workflow "${spec.name}" (${spec.origin})`, [
      ...faultsOfPlan(compiled),
      ...faultsOfPaths(compiled, tool),
      ...(workflow!.isAtomic ? missingUndos(compiled) : []),
    ]);
  },
};

/** What the steps read and show that the workflow's parameters, or a tool's `returns`, do not have. */
function faultsOfPaths(plan: readonly Compiled[], { spec, workflow }: Tool): string[] {
  const results = new Map<string, Shape>();
  const parameters = workflow!.argsSchema ?? { ...spec.parameters, additionalProperties: false };
  return plan.flatMap(({ request, step, added }, index) => {
    const faults = request.label === 'args' ? ['"args" names the arguments of the workflow. Choose another id.'] : [];
    const attempt = <T>(text: string, look: () => T): T | undefined => {
      try {
        return whileResolving(text, look);
      } catch (error) {
        return void faults.push(messageOf(error));
      }
    };
    let item = shapeOfAll(undefined);
    const shapeOfReference = ({ callId, source, path }: Reference): Shape => {
      if (source === 'input' && path.length > 0 && fieldNamesOf(spec.parameters).length === 0)
        throw pathFailure('the workflow has no parameters. Add them');
      const whole = {
        item,
        input: shapeOfAll(parameters),
        result: results.get(callId),
        items: itemsShape(results.get(callId)),
        args: undefined,
      }[source];
      return shapeAt(whole ?? shapeOfAll(undefined), path);
    };

    const [list] = step.control?.forEach?.slots ?? [];
    const [reference] = list?.path.length === 1 && list.parts.length === 1 ? referencesOf([list]) : [];
    if (reference) item = attempt(reference.text, () => elementShape(shapeOfReference(reference), true)) ?? item;
    for (const one of referencesIn(step)) if (one !== reference) attempt(one.text, () => shapeOfReference(one));

    // A `when` may be there to see to that.
    for (const { path, parts } of step.control?.when.length
      ? []
      : [...added, step].flatMap(({ template }) => template.slots)) {
      const [only] = parts;
      const name =
        parts.length === 1 &&
        typeof only === 'object' &&
        only.source === 'input' &&
        /^\$\{args\.([^.[]+)\}$/.exec(only.text)?.[1];
      const field = name && ownValue(parameters.properties, name);
      const isOptional = field && !parameters.required?.includes(name) && field.default === undefined;
      if (isOptional && path.length === 1 && step.tool?.offered.required?.includes(path[0] as string))
        faults.push(
          `"${path[0]}" is required, but \${args.${name}} is optional. Require it, give it a default, or add a "when".`,
        );
    }

    const returns = shapeOfAll(step.tool?.spec.returns);
    for (const field of request.show ?? [])
      attempt(`"show": ${quote(field)}`, () =>
        isSelection(field) ? shapeAt(returns, pathOfSelection(field)) : checkShown(returns, field),
      );
    results.set(step.id, request.forEach === undefined ? returns : listShape(returns));
    return [...new Set(faults)].map((fault) => `${describeStep(index, request.label)}: ${fault}`);
  });
}

function itemsShape(results: Shape | undefined): Shape | undefined {
  const properties = {
    item: {},
    status: { type: 'string' },
    result: (results?.schema as JsonSchema | undefined)?.items ?? {},
  };
  return results && listShape({ ...results, schema: { type: 'object', properties } });
}
