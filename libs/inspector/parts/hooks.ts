import type { RefObject } from 'preact';
import { useEffect, useRef, useLayoutEffect, useState } from 'preact/hooks';

/** Longer than a double click, and than it takes to see that something has moved. */
const SETTLE_MS = 800;

/** Loads now and then every few seconds, and anew when `key` changes. */
export function usePolled<T>(
  load: () => Promise<T>,
  key: string,
  pauseAfter: (value?: T) => number = () => 3_000,
): { value?: T; error?: string } {
  const [state, setState] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    let [timer, isWanted] = [0, true];
    const poll = async (): Promise<void> => {
      const fresh = await load().then(
        (value) => ({ value, error: undefined }),
        ({ message }: Error) => ({ error: message }),
      );
      if (!isWanted) return;
      setState((old) => ({ ...old, ...fresh }));
      again(pauseAfter('value' in fresh ? fresh.value : undefined));
    };
    const again = (ms: number): unknown =>
      (timer = setTimeout(() => (document.hidden ? again(1_000) : void poll()), ms));
    void poll();
    return () => ((isWanted = false), clearTimeout(timer));
  }, [key]);
  return state;
}

/** False for a moment after `layout` has changed, so that no click lands on a button that has just moved under the pointer. */
export function useSteady(layout: string): boolean {
  const [steady, setSteady] = useState<string>();
  useLayoutEffect(() => {
    setSteady(undefined);
    const timer = setTimeout(() => setSteady(layout), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [layout]);
  return steady === layout;
}

/** Does one thing at a time, and keeps the message of its failure. */
export function useAction(): { isBusy: boolean; error?: string; act: (work: () => Promise<unknown>) => void } {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  function act(work: () => Promise<unknown>): void {
    if (state.isBusy) return;
    // The second click may come before the page has been drawn again.
    state.isBusy = true;
    setState({ isBusy: true });
    Promise.resolve()
      .then(work)
      .then(
        () => setState({ isBusy: false }),
        ({ message }: Error) => setState({ isBusy: false, error: message }),
      );
  }
  return { ...state, act };
}

/** On a narrow screen, what has just appeared may be far from where the user is looking. */
export function useBroughtIntoView<T extends Element>(key: unknown): RefObject<T | null> {
  const element = useRef<T>(null);
  useEffect(() => {
    element.current?.scrollIntoView({ block: 'nearest' });
  }, [key]);
  return element;
}

/** What has been typed, by its field's name. It outlasts the field, which goes with a change of tab. */
export const typed = new Map<string, string>();

export function useTyped(name: string): [string, (text: string) => void] {
  const [, redraw] = useState<object>();
  return [typed.get(name) ?? '', (text) => (typed.set(name, text), redraw({}))];
}
