import { fileURLToPath } from 'node:url';

export const PROJECT_ROOT = fileURLToPath(new URL('../../../', import.meta.url));

/** Exists while `npm run model` is serving, and tells the app where. */
export const LOCAL_MODEL_FILE = `${PROJECT_ROOT}.cache/local-model.json`;

export interface LocalModel {
  name: string;
  baseURL: string;
}
