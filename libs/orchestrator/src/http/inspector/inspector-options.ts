import { aBoolean, notAnOption, type Rule, rule, shape } from '../../util/check-options.js';
import { isObject } from '../../util/json.js';

/** Everyone who passes the guards, nobody, or those whom the function accepts. */
export type Who = boolean | ((request: any) => boolean | Promise<boolean>);

export interface InspectorOptions {
  /** Who may open it, and so see the prompts, results and errors of their runs. */
  allow: Who;
  /** Who, of those, may also see and settle the `unknown` writes of their tenant's users. Default: nobody. */
  operator?: Who;
  /** Who, of those, may also find, count and read the runs of their tenant's users, with private values masked. Default: nobody. */
  auditor?: Who;
  /** Plans that the page offers to run, by their titles. */
  samples?: Record<string, unknown>;
}

export function inspectorOptionsOf(given: Who | InspectorOptions | undefined): Required<InspectorOptions> {
  const {
    allow,
    operator = false,
    auditor = false,
    samples = {},
  } = typeof given === 'object' ? given : { allow: given ?? false };
  return { allow, operator, auditor, samples };
}

const aWho: Rule = (value, place) => typeof value === 'function' || aBoolean(value, place);
const checkShape = shape({
  allow: aWho,
  operator: aWho,
  auditor: aWho,
  samples: rule('an object of plans, by their titles', isObject),
});

export const anInspector: Rule = (value, place) => {
  if (value === true && process.env.NODE_ENV === 'production')
    notAnOption(
      'is true, which would show prompts and results to every user in production. Say who may open it, as in { allow: (request) => request.user.isStaff }.',
    )(value, place);
  if (!isObject(value)) return aWho(value, place);
  // A setting that is missing must not open the page to everyone.
  aWho(value.allow, `${place}.allow`);
  return checkShape(value, place);
};
