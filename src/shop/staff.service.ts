import { scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { Injectable } from '@nestjs/common';
import { ShopDatabase } from './database.js';

export interface Staff {
  id: string;
  role: 'agent' | 'supervisor' | 'viewer';
  /** The one that they are working for now. */
  branch?: string;
}

const hashOf = promisify<string, string, number, Buffer>(scrypt);

@Injectable()
export class StaffService {
  constructor(private readonly db: ShopDatabase) {}

  find(id: string, branch?: string): Staff | undefined {
    const staff = this.db.central.get<Staff>('SELECT id, role FROM staff WHERE id = ?', id);
    return staff && { ...staff, branch };
  }

  async signIn(id: string, password: string, branch?: string): Promise<Staff | undefined> {
    const login = this.db.central.get<{ salt: string; hash: string }>(
      'SELECT salt, password_hash AS hash FROM staff WHERE id = ?',
      id,
    );
    const given = await hashOf(password, login?.salt ?? '', 32);
    return login && timingSafeEqual(given, Buffer.from(login.hash, 'hex')) ? this.find(id, branch) : undefined;
  }
}
