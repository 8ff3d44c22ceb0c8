import { Injectable } from '@nestjs/common';
import { Tool } from 'nestjs-tool-orchestrator';
import { z } from 'zod';
import { ShopDatabase } from './database.js';

const search = z.object({ query: z.string().min(1).max(200) });
// English words, and overlapping pairs of Chinese characters.
const TERM = /(\w{4,})|(?=(\p{Script=Han}{2}))/gu;

@Injectable()
export class HelpService {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({
    name: 'search_help',
    description: 'Search the help articles on returns, refunds, shipping and invoices',
    parameters: search,
    effect: 'read',
  })
  search({ query }: z.infer<typeof search>): unknown[] {
    const terms = Array.from(query.toLowerCase().matchAll(TERM), ([, word, pair]) => pair ?? word?.replace(/s$/, ''));
    return this.db.all(
      `SELECT title, body FROM articles, json_each(?) AS term WHERE instr(lower(title || ' ' || body), term.value)
       GROUP BY articles.id ORDER BY count(*) + sum(instr(lower(title), term.value) > 0) DESC LIMIT 3`,
      JSON.stringify(terms),
    );
  }
}
