import type { Step } from '../../plan/step.js';
import type { ActiveRun } from '../../run/active-run.js';
import { callOf, type CallRecords, isTurnedDown, isWaiting } from '../../types/call-record.js';
import type { Stops } from '../../types/lists.js';
import { pick } from '../../util/json.js';
import { type WaitingCall, waitingCalls } from '../waiting/waiting-calls.js';
declare module '../../run/active-run.js' {
  interface Turn {
    /** Once its run parks for approvals: the steps whose turn has not come. */
    held?: readonly Step[];
  }
}

const MOST_TOOLS_NAMED = 5;

/** Gives the function that finds the held steps which cannot run unless all of some calls do. */
export function whatEachStops(held: readonly Step[], calls: CallRecords): (ids: readonly string[]) => Step[] {
  const edges = held.flatMap((step) => {
    // The other calls of a `forEach` go on without one that is denied.
    const gates = step.gates.filter((id) => !step.element || callOf(calls, id).element?.of !== step.element.of);
    const needs = step.needs.flatMap(({ id, isItems }) => (isItems ? [] : id));
    return [...gates, ...needs, ...(step.joins ? step.after : [])].map((from) => ({ from, step }));
  });
  const dependants = Map.groupBy(edges, ({ from }) => from);
  return (ids) => {
    const [reached, stopped] = [new Set(ids), [] as Step[]];
    for (const id of reached)
      for (const { step } of dependants.get(id) ?? []) {
        if (!reached.has(step.id) && !step.joins) stopped.push(step);
        reached.add(step.id);
      }
    return stopped;
  };
}

/** For each open approval whose denial would stop other calls. */
export function stopsByCall({ turn, calls }: ActiveRun): Record<string, Stops> | undefined {
  if (!turn?.held) return undefined;
  const stoppedBy = whatEachStops(turn.held, calls);
  const entries = [...calls.values()].filter(isWaiting).flatMap(({ id }): [string, Stops][] => {
    const stopped = stoppedBy([id]).filter(
      (step) => !callOf(calls, step.id).outcome && !isTurnedDown(callOf(calls, step.id)),
    );
    const tools = [...new Set(stopped.map(({ toolName }) => toolName))].slice(0, MOST_TOOLS_NAMED);
    return stopped.length > 0 ? [[id, { calls: stopped.length, tools }]] : [];
  });
  return Object.fromEntries(entries);
}

/** As a store lists them. */
export const approvalsToList = (calls: CallRecords): WaitingCall[] =>
  waitingCalls(calls).flatMap((call) =>
    call.on === 'approval' ? { ...call, ...pick(callOf(calls, call.callId), ['stops']) } : [],
  );
