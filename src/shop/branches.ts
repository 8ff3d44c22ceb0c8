import { createParamDecorator, type ExecutionContext } from '@nestjs/common';

/** The shop's tenants. Each has its own customers and orders, and the same staff work for both. */
export const BRANCHES = ['central', 'outlet'];

export const branchOf = ({ branch = 'central' }: { branch?: string }): string => branch;

/** The branch that the signed-in user is working for. */
export const Branch = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  branchOf(context.switchToHttp().getRequest().user),
);
