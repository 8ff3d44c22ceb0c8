import { HttpStatus } from '@nestjs/common';
import { fromEvent, type Observable, takeUntil } from 'rxjs';
import type { RunEvent } from '../run/state/events.js';
import type { Run } from '../types/run.js';
import type { Exchange, Frame } from './exchange.js';
import { describeFailure, type Failure } from './failures.js';

/** How one protocol shows a run. */
export interface Format {
  headers?: Record<string, string>;
  /** For a response that is one JSON body. Without it, the response is a stream. */
  whole?(run: Run): object;
  frames(event: RunEvent): Frame[];
  /** The last frames of a stream. */
  closing(error?: Failure['body']['error']): Frame[];
  errorBody?(body: Failure['body']): object;
}

/** Writes a run to a response. If the client goes away, it unsubscribes, which cancels a foreground run. */
export async function deliver(
  exchange: Exchange,
  events$: Observable<RunEvent>,
  format: Format,
  expose: boolean,
): Promise<void> {
  let run: Run | undefined;
  let failure: Failure | undefined;
  const write = (frames: Frame[]): void => {
    if (frames.length > 0) exchange.startStream(format.headers);
    for (const frame of frames) exchange.frame(frame);
  };

  try {
    if (exchange.dropped.aborted) return;
    await events$.pipe(takeUntil(fromEvent(exchange.dropped, 'abort'))).forEach((event) => {
      if ('run' in event) run = event.run;
      if (!format.whole) write(format.frames(event));
    });
    if (run && format.whole) exchange.send(HttpStatus.OK, format.whole(run));
  } catch (error) {
    failure = describeFailure(error, expose);
    if (!exchange.isStreaming)
      exchange.send(failure.status, format.errorBody?.(failure.body) ?? failure.body, failure.headers);
  } finally {
    if (exchange.isStreaming) {
      write(format.closing(failure?.body.error));
      exchange.endStream();
    }
  }
}
