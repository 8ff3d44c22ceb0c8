const FRAME_MS = 40;

let draw = (): void => undefined;
let timer: number | undefined;

export function drawWith(render: () => void): void {
  (draw = render)();
}

/** For the user's own actions. */
export const redrawNow = (): void => draw();

/** A run can send thousands of events a second, so this waits a moment. */
export function redraw(): void {
  timer ??= setTimeout(() => {
    timer = undefined;
    draw();
  }, FRAME_MS);
}
