import { randomUUID } from 'node:crypto';
import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';

export interface BankNotice {
  reference: string;
  transferId: string;
}

const CONFIRMS_AFTER_MS = 1_500;

/** A simulated bank. It takes a transfer at once, and confirms it a little later. It forgets those on their way when the shop stops. */
@Injectable()
export class BankService implements OnModuleDestroy {
  /** A real bank would post to an address. */
  webhook?: (notice: BankNotice) => Promise<unknown>;
  private readonly transfers = new Map<string, NodeJS.Timeout>();

  transfer(reference: string): void {
    const confirm = (): void => {
      this.transfers.delete(reference);
      this.webhook?.({ reference, transferId: randomUUID() }).catch((error: Error) =>
        Logger.warn(error.message, 'Bank'),
      );
    };
    if (!this.transfers.has(reference)) this.transfers.set(reference, setTimeout(confirm, CONFIRMS_AFTER_MS));
  }

  onModuleDestroy(): void {
    for (const timer of this.transfers.values()) clearTimeout(timer);
  }
}
