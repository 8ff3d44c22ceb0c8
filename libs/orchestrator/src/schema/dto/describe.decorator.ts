const DESCRIPTION = Symbol('description');

/** Tells the model what a DTO's field means. */
export function Describe(description: string): PropertyDecorator {
  return (prototype, field) => Reflect.defineMetadata(DESCRIPTION, description, prototype, field);
}

export function descriptionOf(prototype: object, field: string): string | undefined {
  return Reflect.getMetadata(DESCRIPTION, prototype, field);
}
