import { redrawNow } from './redraw.js';

export const PAGES = {
  runs: 'Runs',
  approvals: 'Approvals',
  unknown: 'Unknown writes',
  audit: 'Audit',
  tools: 'Tools',
};
export type PageName = keyof typeof PAGES;

/** Where the page is, as its address says: `#/runs/<run>/<call>`. */
export interface Route {
  page: PageName;
  runId?: string;
  selected?: string;
}

export function route(): Route {
  const [, page = '', runId, selected] = location.hash.split('/');
  return { page: Object.hasOwn(PAGES, page) ? (page as PageName) : 'runs', runId: runId || undefined, selected };
}

export const linkTo = ({ page, runId, selected }: Route): string =>
  ['#', page, runId, selected].filter(Boolean).join('/');
export const linkToRun = (runId: string, selected?: string): string => linkTo({ page: 'runs', runId, selected });

export function go(link: string): void {
  history.pushState(null, '', location.origin + location.pathname + link);
  redrawNow();
}

/** Back then goes to the run before, and not to the call before. */
export function select(id: string): void {
  history.replaceState(null, '', location.origin + location.pathname + linkTo({ ...route(), selected: id }));
  redrawNow();
}
