/** Runs `innermost` inside all the layers, of which the first is outermost. */
export function wrapIn<Layer, T>(
  layers: readonly Layer[],
  innermost: () => T,
  wrap: (layer: Layer, next: () => T) => T,
): T {
  return layers.reduceRight((next, layer) => () => wrap(layer, next), innermost)();
}
