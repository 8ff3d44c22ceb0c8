declare module 'class-transformer/cjs/storage.js' {
  export const defaultMetadataStorage: import('class-transformer/types/MetadataStorage.js').MetadataStorage;
}

declare module 'class-transformer/cjs/TransformOperationExecutor.js' {
  export const TransformOperationExecutor: new () => object;
}
