import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { jest } from '@jest/globals';
import { Admission } from '../../libs/orchestrator/src/http/bodies/admission.js';
import { onTestEnd } from '../support/boot.js';

it('drops a stalled upload, but only once another body waits for its room', async () => {
  // A chunked body may be as large as the limit, and this one fills any heap.
  const admission = new Admission(Number.MAX_SAFE_INTEGER);
  const server = createServer((incoming, response) =>
    admission.admit(incoming, response, () => incoming.resume().on('end', () => response.end())),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestEnd(() => (jest.useRealTimers(), server.closeAllConnections(), void server.close()));
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  const upload = async () => {
    const outgoing = request({ host: '127.0.0.1', port: (server.address() as any).port, method: 'POST', agent: false });
    outgoing.write('{');
    return [outgoing, (await once(server, 'request'))[0]];
  };

  const [stalled, arriving] = await upload();
  const dropped = once(stalled, 'error');
  jest.advanceTimersByTime(100_000);
  expect(arriving.destroyed).toBe(false);

  const [next] = await upload();
  const answered = once(next.end('}'), 'response');
  jest.advanceTimersByTime(20_000);
  expect([(await dropped)[0].code, (await answered)[0].statusCode]).toEqual(['ECONNRESET', 200]);
});
