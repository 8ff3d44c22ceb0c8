import { catchError, type Observable } from 'rxjs';
import { hasToolImage, withNotesForImages } from '../core/attachments.js';
import { ModelError } from '../core/errors.js';
import { type ChatModel, type ModelEvent, wrapModel } from './model.js';

const NOT_SHOWN = '(The tool gave an image here, which this model cannot be shown.)';
const ABOUT_IMAGES = /image|vision|multi-?modal|图片|图像/i;

/** A server without vision says so with any status, or only complains that the content is no string. */
function mayBeAboutImages(error: unknown): boolean {
  if (!(error instanceof ModelError) || error.problem) return false;
  return error.code === 'model_rejected' || ABOUT_IMAGES.test(error.message);
}

/** For one run: once the provider has refused a request with a tool's image, notes stand in for such images. */
export function withImageNotes(model: ChatModel): ChatModel {
  let isRefused = false;
  return wrapModel(model, (request, signal) => {
    if (!request.messages.some(hasToolImage)) return model.stream(request, signal);
    const withNotes = (): Observable<ModelEvent> => {
      const messages = request.messages.map((one) => (one.role === 'tool' ? withNotesForImages(one, NOT_SHOWN) : one));
      return model.stream({ ...request, messages }, signal);
    };
    if (isRefused) return withNotes();
    return model.stream(request, signal).pipe(
      catchError((error: unknown) => {
        if (!mayBeAboutImages(error)) throw error;
        isRefused = true;
        return withNotes();
      }),
    );
  });
}
