/** Postgres refuses a NUL, and would make two ids with a lone surrogate equal. An ordinary id stays as it is. */
export const escaped = (userId?: string): string | undefined => userId && JSON.stringify(userId).slice(1, -1);

export const unescaped = (stored?: string | null): string | undefined =>
  stored ? JSON.parse(`"${stored}"`) : undefined;
