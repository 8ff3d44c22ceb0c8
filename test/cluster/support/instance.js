// The application in a process of its own. It pays into a ledger, which is a file apart from Postgres.
import { fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export const USER = { id: 'u1' };

export function readLedger(file) {
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}

export async function startInstance(settings) {
  const child = fork(join(import.meta.dirname, 'instance-app.js'), [JSON.stringify(settings)], { execArgv: [] });
  const exited = once(child, 'exit');
  const answers = new EventEmitter().setMaxListeners(0);
  child.on('message', (answer) => answers.emit(answer.id, answer));
  const died = exited.then(() => [{ error: { code: 'died', message: 'The instance ended.' } }]);
  const answerTo = async (id) => {
    const [{ error, value }] = await Promise.race([once(answers, id), died]);
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  };
  await answerTo('ready');

  let calls = 0;
  return {
    pid: child.pid,
    signal: (name) => child.kill(name),
    end: (name = 'SIGKILL') => (child.kill(name), exited),
    /** Calls a method of its `OrchestratorService`, as the one user. */
    call(method, subject, options = {}) {
      const id = `${++calls}`;
      child.send({ id, method, args: [subject, { user: USER, ...options }] }, () => undefined);
      return answerTo(id);
    },
  };
}
