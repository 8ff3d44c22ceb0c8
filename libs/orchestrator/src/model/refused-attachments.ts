import { catchError } from 'rxjs';
import { attachmentsIn, withNotesForImages } from '../types/attachments.js';
import { ModelError } from '../types/errors.js';
import type { Message } from '../types/messages.js';
import { type ChatModel, wrapModel } from './model.js';

const NOT_SHOWN = '(The tool gave an image here, which this model cannot be shown.)';
const NOT_READ = '(The user attached a file here, which this model cannot read.)';
const ABOUT_IMAGES = /image|\bfile|vision|multi-?modal|图片|图像/i;

/** A server without vision says so with any status, or only complains that the content is no string. */
function mayBeAboutImages(error: unknown): boolean {
  if (!(error instanceof ModelError) || error.problem) return false;
  return error.code === 'model_rejected' || ABOUT_IMAGES.test(error.message);
}

/** A new image that cannot be seen fails its message, since the answer would be a guess. It must not fail the later ones. */
function withNotes(messages: readonly Message[]): Message[] {
  const latest = messages.findLastIndex(({ role }) => role === 'user');
  const hasFile = ({ content }: Message): boolean => Array.isArray(content) && content.some(({ file }) => file);
  return messages.map((one, index) =>
    index === latest && !hasFile(one) ? one : withNotesForImages(one, one.role === 'tool' ? NOT_SHOWN : NOT_READ),
  );
}

/** For one run: once the provider has refused a request with attachments, notes stand in for them. */
export function withAttachmentNotes(model: ChatModel): ChatModel {
  let isRefused = false;
  return wrapModel(model, (request, signal) => {
    const messages = request.messages.some(attachmentsIn) ? withNotes(request.messages) : undefined;
    if (!messages?.some((one, index) => one !== request.messages[index])) return model.stream(request, signal);
    if (isRefused) return model.stream({ ...request, messages }, signal);
    return model.stream(request, signal).pipe(
      catchError((error: unknown) => {
        if (!mayBeAboutImages(error)) throw error;
        isRefused = true;
        return model.stream({ ...request, messages }, signal);
      }),
    );
  });
}
