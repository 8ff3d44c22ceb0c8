import { hash } from 'node:crypto';
import { withSchemaDefaults } from '../../../schema/arguments/validated.js';
import type { Tool } from '../../../tools/tool.js';
import type { CallRecord, Fingerprints, ResolvedCall } from '../../../types/call-record.js';
import { canonicalJson } from '../../../util/canonical-json.js';
import { filterKeys, isSameJson, type JsonObject, pick } from '../../../util/json.js';
import type { ExpectedWrite } from './reply-writes.js';

/** Lent arguments stand in for the values bound from them, which a fresh read may give differently. */
export function fingerprintOf(tool: Tool, args: JsonObject, lent: JsonObject | undefined): string {
  const fromLenders = tool.links.flatMap(({ lends, bindings }) => (lends ? bindings.map((one) => one.parameter) : []));
  const own = filterKeys(args, (name) => !fromLenders.includes(name));
  return hash('sha256', canonicalJson([tool.spec.name, own, lent ?? {}]), 'base64url');
}

/** `validated` has the defaults that the validator fills in. A JSON Schema's are left to the tool, and count as well. */
export function validatedFingerprintOf(
  tool: Tool,
  { args, lent, fingerprint }: ResolvedCall,
  validated: JsonObject,
): string {
  const filled = withSchemaDefaults(validated, tool.spec.parameters, tool.spec.parameters) as JsonObject;
  const lentFilled =
    lent &&
    (withSchemaDefaults(
      lent,
      { properties: filterKeys(tool.offered.properties ?? {}, (name) => tool.lent.has(name)) },
      tool.offered,
    ) as JsonObject);
  return isSameJson([filled, lentFilled], [args, lent]) ? fingerprint! : fingerprintOf(tool, filled, lentFilled);
}

export const fingerprintsOf = (call: Fingerprints): Fingerprints => pick(call, ['fingerprint', 'validatedFingerprint']);

/** True unless the two are known to differ. A field that one leaves out may be a default that the other spells out. */
export function mayBeSameWrite({ step, args }: ExpectedWrite, earlier: CallRecord): boolean {
  const agrees = (name: string): boolean =>
    !Object.hasOwn(earlier.args!, name) || isSameJson(args[name], earlier.args![name]);
  return step.toolName === earlier.tool && Object.keys(args).every(agrees);
}

/** Finds entries by either fingerprint. The two kinds never meet: 100 as sent is not the 100 that a transform made of 1. */
export class WriteIndex<Entry extends Fingerprints> {
  private readonly asSent = new Map<string | undefined, Set<Entry>>();
  private readonly validated = new Map<string | undefined, Set<Entry>>();

  constructor(entries: Iterable<Entry> = []) {
    for (const entry of entries) this.add(entry);
  }

  add(entry: Entry): void {
    const { asSent, validated } = this;
    const { fingerprint, validatedFingerprint: second } = entry;
    asSent.set(fingerprint, (asSent.get(fingerprint) ?? new Set<Entry>()).add(entry));
    if (second !== undefined) validated.set(second, (validated.get(second) ?? new Set<Entry>()).add(entry));
  }

  delete(entry: Entry): void {
    this.asSent.get(entry.fingerprint)?.delete(entry);
    this.validated.get(entry.validatedFingerprint)?.delete(entry);
  }

  sameAs({ fingerprint, validatedFingerprint }: Fingerprints): Entry[] {
    const [one, other] = [this.asSent.get(fingerprint), this.validated.get(validatedFingerprint)];
    return one || other ? [...new Set([...(one ?? []), ...(other ?? [])])] : [];
  }

  all(): Entry[] {
    return [...this.asSent.values()].flatMap((entries) => [...entries]);
  }
}

/** Of a call that has not been resolved or validated. `args` are those that the tool is offered with. */
export function fingerprintsOfSent(tool: Tool, args: JsonObject): Required<Fingerprints> {
  const lent = filterKeys(args, (key) => tool.lent.has(key));
  const own = filterKeys(args, (key) => !tool.lent.has(key));
  const fingerprint = fingerprintOf(tool, own, lent);
  return { fingerprint, validatedFingerprint: validatedFingerprintOf(tool, { args: own, lent, fingerprint }, own) };
}
