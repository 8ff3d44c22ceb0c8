import { DatabaseSync, type SQLInputValue } from 'node:sqlite';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Settings } from '../settings.js';
import { BRANCHES } from './branches.js';
import { LATER_TABLES, SEED } from './seed.js';

class BranchDatabase {
  private readonly db: DatabaseSync;

  constructor(path: string) {
    try {
      this.db = new DatabaseSync(path);
      if (!this.get("SELECT 1 FROM sqlite_schema WHERE name = 'customers'")) this.db.exec(`BEGIN; ${SEED} COMMIT;`);
      this.db.exec(LATER_TABLES);
    } catch (cause) {
      throw new Error(`Cannot use SHOP_DATABASE (${path}): ${(cause as Error).message}`, { cause });
    }
  }

  get<Row>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.db.prepare(sql).get(...values) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.db.prepare(sql).all(...values) as Row[];
  }

  close(): void {
    this.db.close();
  }
}

/** A database for each branch, so that no query can reach another branch's records. */
@Injectable()
export class ShopDatabase implements OnModuleDestroy {
  /** It also holds what the branches share: the staff, and the help articles. */
  readonly central: BranchDatabase;
  private readonly branches = new Map<string | undefined, BranchDatabase>();

  constructor({ database }: Settings) {
    for (const branch of BRANCHES) {
      const path = branch === 'central' || database === ':memory:' ? database : `${database}.${branch}`;
      this.branches.set(branch, new BranchDatabase(path));
    }
    this.central = this.of('central');
  }

  of(branch: string | undefined): BranchDatabase {
    const database = this.branches.get(branch);
    if (!database) throw new Error(`There is no branch ${branch}.`);
    return database;
  }

  onModuleDestroy(): void {
    for (const database of this.branches.values()) database.close();
  }
}
