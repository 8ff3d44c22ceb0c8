import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { onTestEnd } from '../../support/boot.js';
import { postgres } from './setup.js';

/** The network between an instance and our Postgres. It passes on a statement with `cutAt` in it, but not the answer. */
export async function faultyNetwork(url, cutAt = '\0never') {
  const sockets = new Set<Socket>();
  let isHanging = false;
  const proxy = createServer({ allowHalfOpen: true }, (client) => {
    const server = connect(postgres.port, '127.0.0.1');
    let isCut = false;
    client.on('data', (bytes) => ((isCut ||= bytes.includes(cutAt)), server.write(bytes)));
    server.on('data', (bytes) => (isCut ? client.destroy() : client.write(bytes)));
    for (const socket of [client, server]) {
      const end = () => isHanging || [client, server].map((side) => side.end());
      sockets.add(socket.on('error', end).on('end', end).on('close', end));
      if (isHanging) socket.pause();
    }
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const mend = () => {
    isHanging = false;
    for (const socket of sockets) socket.destroy();
  };
  onTestEnd(() => (mend(), proxy.close()));
  return {
    url: url.replace(postgres.port, (proxy.address() as any).port),
    /** Nothing passes, and nobody is told. */
    hang() {
      isHanging = true;
      for (const socket of sockets) socket.pause();
    },
    mend,
  };
}
