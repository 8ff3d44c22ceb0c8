import type { CallDelta, ModelCall } from '../../../model/model.js';
import { argumentText, onlyObjectIn } from '../../argument-text.js';

export interface WireCall {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  extra_content?: unknown;
}

interface Draft {
  position: number;
  index?: number;
  id?: string;
  name: string;
  pieces: string[];
  extra?: unknown;
  /** Its name has just come again, with no id. */
  isNamedAgain?: boolean;
  chars: number;
  /** How much has been parsed to see whether it is complete. */
  parsedChars: number;
}

const asPiece = (args: unknown): string =>
  typeof args === 'string' ? args : args === undefined || args === null ? '' : JSON.stringify(args);

function completeText(draft: Draft): string | undefined {
  const { pieces, chars, parsedChars } = draft;
  // Each look parses all the text so far, so looking at every piece would take quadratic time.
  if (!/[}"`]\s*$/.test(pieces.at(-1) ?? '') || parsedChars > 100_000 + 20 * chars) return undefined;
  draft.parsedChars += chars;
  return onlyObjectIn(argumentText(pieces, false));
}

/** Works out which call each streamed piece belongs to, though servers leave out, repeat or reuse indexes, ids and names. */
export class CallAssembler {
  private readonly drafts: Draft[] = [];
  private readonly byIndex = new Map<number | undefined, Draft>();
  private readonly byId = new Map<string, Draft>();

  get hasAny(): boolean {
    return this.drafts.length > 0;
  }

  /** Each call's arguments, with nothing put right. */
  written(): string[] {
    return this.drafts.map(({ pieces }) => pieces.join(''));
  }

  /** Returns what was added to the arguments. `isWhole` is a call of a reply that is not streamed. */
  add(wire: WireCall, isWhole: boolean): CallDelta {
    const id = wire.id || undefined;
    const index = wire.index ?? undefined;
    const name = wire.function?.name ?? '';
    const piece = asPiece(wire.function?.arguments);

    let draft = isWhole ? undefined : this.draftFor(index, id, name, piece);
    if (!draft) {
      const inherited = name || isWhole || id ? '' : (this.byIndex.get(index)?.name ?? '');
      this.drafts.push(
        (draft = { position: this.drafts.length, index, name: inherited, pieces: [], chars: 0, parsedChars: 0 }),
      );
    }
    this.byIndex.set(index, draft).set(undefined, draft);
    if (id && !draft.id) this.byId.set((draft.id = id), draft);
    if (!draft.name.startsWith(name)) draft.name = name.startsWith(draft.name) ? name : draft.name + name;
    if (piece) draft.pieces.push(piece);
    draft.chars += piece.length;
    draft.extra = wire.extra_content ?? draft.extra;
    return { type: 'call_delta', index: draft.position, name: draft.name, arguments: piece };
  }

  finish(isTruncated: boolean): ModelCall[] {
    const real = this.drafts.filter(({ name, pieces }) => name || pieces.length > 0);
    return real.map(({ id, name, pieces, extra }, position) => ({
      id,
      name,
      arguments: argumentText(pieces, isTruncated && position === real.length - 1),
      ...(extra !== undefined && { providerData: { extra_content: extra } }),
    }));
  }

  /** `undefined` opens a new call. */
  private draftFor(index: number | undefined, id: string | undefined, name: string, piece: string): Draft | undefined {
    const known = id === undefined ? undefined : this.byId.get(id);
    const draft = known && (index === undefined || known.index === index) ? known : this.byIndex.get(index);
    if (!draft) return undefined;
    // Some gateways give every piece an id of its own.
    if (id && draft.id && id !== draft.id) return name || (!piece && completeText(draft)) ? undefined : draft;
    if (draft.pieces.length === 0) return draft;
    if (name && name !== draft.name) return draft.name ? undefined : draft;
    if (id || draft.id || (!name && !draft.isNamedAgain)) return draft;

    // With nothing else to go by, the same name and then other arguments are another call. The same ones are a resend.
    draft.isNamedAgain = !!name || !piece.trim();
    if (!/^\s*(?:"?\{|```json)/.test(piece) || piece.startsWith(draft.pieces.at(-1)!)) return draft;
    const complete = completeText(draft);
    return complete !== undefined && complete !== '{}' && onlyObjectIn(piece) !== complete ? undefined : draft;
  }
}
