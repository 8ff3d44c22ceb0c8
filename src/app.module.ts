import { Module } from '@nestjs/common';
import { type Assistant, OrchestratorModule } from 'nestjs-tool-orchestrator';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { SAMPLE_PLANS } from './sample-plans.js';
import { Settings, SettingsModule } from './settings.js';
import { branchOf } from './shop/branches.js';
import { ShopModule } from './shop/shop.module.js';
import { SignInGuard } from './shop/staff.guards.js';
import { StaffService } from './shop/staff.service.js';
import { COMPENSATE, EXCHANGE } from './shop/workflows.js';

export const SYSTEM =
  "You are a shop's support assistant. Use the tools for facts. Answer briefly, in the user's language.";

/** All but the warehouse's tools, which only a workflow may call. */
const OFFERED = {
  groups: ['customers', 'orders', 'payments', 'exchanges', 'bank', 'questions'],
  tools: ['get_weather', 'search_help'],
};

/** It reads what strangers write, and can refund. */
const TICKETS: Assistant = {
  groups: ['tickets', 'orders', 'payments'],
  injectionGuard: true,
  private: ['phone', 'email'],
};

@Module({
  imports: [
    SettingsModule,
    ShopModule,
    OrchestratorModule.forRootAsync({
      imports: [ShopModule],
      inject: [Settings, StaffService],
      useFactory: ({ model, plans, runStore, databaseUrl }: Settings, staff: StaffService) => ({
        model,
        plans,
        system: SYSTEM,
        workflows: [COMPENSATE, EXCHANGE],
        assistants: { default: OFFERED, tickets: TICKETS },
        store: databaseUrl ? postgresStore(databaseUrl) : sqliteStore(runStore),
        tenantOf: branchOf,
        loadUser: (id: string, { tenant }) => staff.find(id, tenant),
        signInGuards: [SignInGuard],
      }),
      http: {
        guards: [SignInGuard],
        assistants: ['default', 'tickets'],
        expose: true,
        plans: true,
        inspector: { allow: true, operator: (request) => request.user.role === 'supervisor', samples: SAMPLE_PLANS },
      },
    }),
  ],
})
export class AppModule {}
