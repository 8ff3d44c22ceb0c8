import { ClassSerializerInterceptor, type NestInterceptor } from '@nestjs/common';
import { map, type Observable, tap } from 'rxjs';
import { mendedPlain } from '../../schema/results/class-rules.js';

/** Nest's serializer ignores `toJSON()` and what the values of a Map exclude, and takes a stream or a generator for data. */
export function withMendedSerializer(interceptor: NestInterceptor): NestInterceptor {
  const serializer: any = interceptor;
  // One that has its own way may reshape the result, and then it cannot be compared with its source.
  const isNests = (['intercept', 'serialize'] as const).every(
    (name) => serializer[name] === ClassSerializerInterceptor.prototype[name],
  );
  if (!isNests) return interceptor;
  return {
    intercept: async (context, next) => {
      let source: unknown;
      const handle = (): Observable<unknown> => next.handle().pipe(tap((value) => (source = value)));
      const plain$: Observable<unknown> = await serializer.intercept(context, { handle });
      const options = { ...serializer.defaultOptions, ...serializer.getContextOptions(context) };
      return plain$.pipe(map((plain) => mendedPlain(plain, source, options)));
    },
  };
}
