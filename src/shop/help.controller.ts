import { Controller, Get, Query } from '@nestjs/common';
import { ApiOperation, ApiProperty } from '@nestjs/swagger';
import { Length } from 'class-validator';
import { Tool } from 'nestjs-tool-orchestrator';
import { ShopDatabase } from './database.js';

class HelpQuery {
  @ApiProperty() @Length(1, 200) query!: string;
}

// English words, and overlapping pairs of Chinese characters.
const TERM = /(\w{4,})|(?=(\p{Script=Han}{2}))/gu;

@Controller('help')
export class HelpController {
  constructor(private readonly db: ShopDatabase) {}

  @Tool({ name: 'search_help' })
  @Get()
  @ApiOperation({ summary: 'Search the help articles on returns, refunds, shipping and invoices' })
  search(@Query() { query }: HelpQuery): unknown[] {
    const terms = Array.from(query.toLowerCase().matchAll(TERM), ([, word, pair]) => pair ?? word?.replace(/s$/, ''));
    return this.db.central.all(
      `SELECT title, body FROM articles, json_each(?) AS term WHERE instr(lower(title || ' ' || body), term.value)
       GROUP BY articles.id ORDER BY count(*) + sum(instr(lower(title), term.value) > 0) DESC LIMIT 3`,
      JSON.stringify(terms),
    );
  }
}
