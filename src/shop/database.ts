import { DatabaseSync, type SQLInputValue } from 'node:sqlite';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Settings } from '../settings.js';
import { LATER_TABLES, SEED } from './seed.js';

@Injectable()
export class ShopDatabase implements OnModuleDestroy {
  private readonly db: DatabaseSync;

  constructor(settings: Settings) {
    try {
      this.db = new DatabaseSync(settings.database);
      if (!this.get("SELECT 1 FROM sqlite_schema WHERE name = 'customers'")) this.db.exec(`BEGIN; ${SEED} COMMIT;`);
      this.db.exec(LATER_TABLES);
    } catch (cause) {
      throw new Error(`Cannot use SHOP_DATABASE (${settings.database}): ${(cause as Error).message}`, { cause });
    }
  }

  get<Row>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.db.prepare(sql).get(...values) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.db.prepare(sql).all(...values) as Row[];
  }

  onModuleDestroy(): void {
    this.db.close();
  }
}
