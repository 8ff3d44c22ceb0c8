import { Injectable } from '@nestjs/common';
import { Tool } from 'nestjs-tool-orchestrator';
import { z } from 'zod';
import { ShopDatabase } from './database.js';

const search = z.object({ query: z.string().min(1).max(200) });
const words = new Intl.Segmenter('zh', { granularity: 'word' });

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
    const terms = Array.from(words.segment(query.toLowerCase()), ({ segment }) => segment.replace(/s$/, '')).filter(
      (term) => /^\p{Script=Han}{2}|^\w{4}/u.test(term),
    );
    return this.db.all(
      `SELECT title, body FROM articles, json_each(?) AS term WHERE instr(lower(title || ' ' || body), term.value)
       GROUP BY articles.id ORDER BY count(*) + sum(instr(lower(title), term.value) > 0) DESC LIMIT 3`,
      JSON.stringify(terms),
    );
  }
}
