import { Inject, Injectable } from '@nestjs/common';
import { Assistants } from '../run/settings/assistants.js';
import type { RunOptions } from '../run/settings/options.js';
import { InputError } from '../types/errors.js';
import { cut, listOf } from '../util/text.js';
import { HTTP_OPTIONS, type HttpOptions } from './http-options.js';

/** Which assistant a request gets: the one that `http.options` picks, or else one that `http.assistants` lets it choose. */
@Injectable()
export class ClientAssistants {
  private readonly offered: readonly string[];

  constructor(
    @Inject(HTTP_OPTIONS) private readonly http: HttpOptions,
    private readonly assistants: Assistants,
  ) {
    this.offered = http.assistants ?? [];
    for (const name of this.offered) assistants.requireKnown(name, 'http.assistants:');
  }

  choicesFor({ assistant }: RunOptions): readonly string[] {
    return assistant === undefined ? this.offered : [];
  }

  /** With no `default`, a client that names none gets the first. The module alone would give it every tool. */
  pick({ assistant }: RunOptions, asked?: unknown): string | undefined {
    if (assistant !== undefined) return assistant;
    if (asked === undefined || asked === null) return this.assistants.nameFor(undefined) ?? this.offered[0];
    if (this.offered.includes(asked as string)) return asked as string;
    throw new InputError(
      `There is no assistant ${cut(JSON.stringify(asked), 200)} to choose. The choices, from http.assistants, are: ${listOf(this.offered)}.`,
    );
  }

  /** For an owner who resumes a run: the assistant whose tools they are now limited to, unless they may still choose the run's. */
  limitOn(runsOwn: string | undefined, options: RunOptions): string | undefined {
    const mayKeep = !this.http.options || (runsOwn !== undefined && this.choicesFor(options).includes(runsOwn));
    return mayKeep ? undefined : this.pick(options);
  }
}
