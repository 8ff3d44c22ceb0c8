import { lastValueFrom, of } from 'rxjs';
import { until } from '../../support/time.js';

export const user = { id: 'u1' };
export const [BOTH, API, WORKER] = [{}, { role: 'api' }, { role: 'worker' }];

/** Calls the tools that the question names, and then answers. It holds no state, so every replica can play it. */
export const model = {
  stream({ messages }) {
    const { role, content } = messages.at(-1);
    const calls = role === 'user' ? content.split(' ').map((name) => ({ name, arguments: '{}' })) : [];
    return of({ type: 'reply', text: calls.length ? '' : 'Done.', calls });
  },
};
export const after = (tool) => ({ dependsOn: [{ tool }] });
export const ran = ({ events }) => events.filter(({ type }) => type === 'call_started').map(({ tool }) => tool);
export const idOfRunOn = async ({ events }) => (await until(() => events.length), events[0].runId);
export const restOf = async ({ orchestrator }, id) =>
  ((await lastValueFrom(orchestrator.watch(id, { user }))) as any).run;
export const approve = ({ approvals }) => ({ user, decisions: [{ callId: approvals[0].callId, approve: true }] });
