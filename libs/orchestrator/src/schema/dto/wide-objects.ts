import type { ClassTransformOptions } from 'class-transformer';
import { isPlainObject } from '../../util/json.js';
import { TransformOperationExecutor } from '../../util/package-internals.js';

const WIDE_KEYS = 100;
const IS_MENDED = Symbol.for('nestjs-tool-orchestrator.wideObjects');

/**
 * class-transformer takes quadratic time to drop the duplicates among an object's keys, which a plain object cannot have.
 * This skips that step for wide ones, and changes no result. It is done to the package itself, since the application's
 * `ValidationPipe` and serializer get a model's arguments and a tool's results too.
 */
export function speedUpWideObjects(): void {
  const executor = TransformOperationExecutor.prototype;
  if (executor[IS_MENDED]) return;
  const { getKeys } = executor;
  executor[IS_MENDED] = true;
  executor.getKeys = function (
    this: { options: ClassTransformOptions },
    target: unknown,
    object: object,
    isMap: boolean,
  ): string[] {
    const { strategy, excludeExtraneousValues, excludePrefixes } = this.options;
    const keepsAll = strategy !== 'excludeAll' && !excludeExtraneousValues && !excludePrefixes?.length;
    const hasNoClass = !target || (target as Function).name === 'Object';
    const keys = keepsAll && hasNoClass && isPlainObject(object) ? Object.keys(object) : [];
    return keys.length > WIDE_KEYS ? keys : getKeys.call(this, target, object, isMap);
  };
}
