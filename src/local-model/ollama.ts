import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A private Ollama server, with its own port and model folder, so that one the user already runs is left alone. */
export class Ollama {
  private constructor(
    readonly url: string,
    readonly server: ChildProcess,
    readonly logFile: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async start(folder: string): Promise<Ollama> {
    const url = `http://127.0.0.1:${await freePort()}`;
    const env = {
      ...process.env,
      OLLAMA_HOST: url,
      OLLAMA_MODELS: join(folder, 'ollama'),
      OLLAMA_KEEP_ALIVE: '1h',
      OLLAMA_NO_CLOUD: '1',
    };
    const logFile = join(folder, 'ollama.log');
    const log = openSync(logFile, 'w');
    const server = spawn('ollama', ['serve'], { env, stdio: ['ignore', log, log] });
    await once(server, 'spawn').catch((cause: unknown) => {
      throw new Error('Cannot start "ollama". Install it from https://ollama.com/download, then try again.', { cause });
    });
    process.once('exit', () => server.kill());

    for (let tries = 0; tries < 300 && server.exitCode === null; tries++) {
      if (await fetch(url).catch(() => undefined)) return new Ollama(url, server, logFile, env);
      await sleep(200);
    }
    throw new Error(`Ollama did not start. Its log is in ${logFile}.`);
  }

  async has(model: string): Promise<boolean> {
    const response = await fetch(`${this.url}/api/show`, { method: 'POST', body: JSON.stringify({ model }) });
    return response.ok;
  }

  /** Builds `model` from the Modelfile in `folder`. */
  async create(model: string, folder: string): Promise<void> {
    const child = spawn('ollama', ['create', model, '-q', 'q8_0'], {
      cwd: folder,
      env: this.env,
      // Its spinner would fill a log file.
      stdio: process.stdout.isTTY ? 'inherit' : 'ignore',
    });
    const [code] = await once(child, 'exit');
    if (code !== 0) throw new Error(`"ollama create" failed. It needs 9 GB of free disk; see ${this.logFile}.`);
  }
}
