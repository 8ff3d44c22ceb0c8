import { createWriteStream, existsSync, renameSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';

const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(0);

/** Goes on from where an interrupted download stopped. The file gets its name only once it is whole. */
export async function download(url: string, file: string): Promise<void> {
  if (existsSync(file)) return;
  const partial = `${file}.part`;
  // The last byte is fetched again, since a range past the end is an error.
  const offset = Math.max(0, (statSync(partial, { throwIfNoEntry: false })?.size ?? 0) - 1);
  const response = await fetch(url, { headers: { range: `bytes=${offset}-` } }).catch((cause: unknown) => {
    throw new Error(`Cannot reach ${url}. Check the network, or set HF_ENDPOINT to a mirror.`, { cause });
  });
  if (!response.ok || !response.body) throw new Error(`${url} answered HTTP ${response.status}.`);

  const start = response.status === 206 ? offset : 0;
  const total = start + Number(response.headers.get('content-length'));
  const output = createWriteStream(partial, { start, flags: start ? 'r+' : 'w' });
  const { isTTY } = process.stdout;
  const progress = setInterval(
    () => {
      const line = `${basename(file)}: ${megabytes(start + output.bytesWritten)} of ${megabytes(total)} MB`;
      process.stdout.write(isTTY ? `${line}\r` : `${line}\n`);
    },
    isTTY ? 250 : 3_000,
  );
  try {
    await pipeline(response.body, output);
  } catch (cause) {
    throw new Error(`The download of ${basename(file)} stopped. Run the command again to go on.`, { cause });
  } finally {
    clearInterval(progress);
  }
  renameSync(partial, file);
  console.log(`${basename(file)}: done`.padEnd(50));
}
