// The names that a snippet in the docs may use without importing or declaring them.
import type { CanActivate, INestApplication } from '@nestjs/common';
import type {
  ChatModel,
  ModelOptions,
  OrchestratorService,
  RunHooks,
  RunStore,
  ToolRegistry,
} from 'nestjs-tool-orchestrator';

export * from 'nestjs-tool-orchestrator';
export { type RunHooks, type ToolContext, type Workflow } from 'nestjs-tool-orchestrator';
export {
  type CanActivate,
  BadRequestException,
  Body,
  Controller,
  type ExecutionContext,
  Get,
  Injectable,
  Module,
  Param,
  ParseIntPipe,
  Post,
  Res,
  UseGuards,
} from '@nestjs/common';
export { ConfigService } from '@nestjs/config';
export { Args, Mutation, Query, Resolver } from '@nestjs/graphql';
export { Test } from '@nestjs/testing';
export { IsPositive, IsString } from 'class-validator';
export { z } from 'zod';

export declare const orchestrator: OrchestratorService;
export declare const registry: ToolRegistry;
export declare const model: ModelOptions;
export declare const user: { id: string };
export declare const supervisor: { id: string };
export declare const request: object;
export declare const EntityNotFoundError: ErrorConstructor;
export declare const app: INestApplication;
export declare const socket: WebSocket;
export declare const db: any;
export declare const payments: any;
export declare const budget: RunHooks;
export declare const AuthModule: new () => object;
export declare class AuthService {
  findUser(id: unknown, tenant?: string): { id: string };
  tokenFor(user: unknown): Promise<string>;
}
export declare const JwtGuard: new () => CanActivate;
export declare const GqlAuthGuard: new () => CanActivate;
export declare const Article: new () => object;
export declare const BankSignatureGuard: new () => CanActivate;
export declare const OrdersService: new () => object;

export declare const GatewayModel: new (url: string) => ChatModel;
export declare const MapStore: new () => RunStore;
export declare const startMockGateway: (scenario: unknown) => Promise<string>;

export { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
