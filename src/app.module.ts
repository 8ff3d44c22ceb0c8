import { Module } from '@nestjs/common';
import { OrchestratorModule } from 'nestjs-tool-orchestrator';
import { Settings, SettingsModule } from './settings.js';
import { ShopModule } from './shop/shop.module.js';

const SYSTEM = "You are a shop's support assistant. Use the tools for facts. Answer briefly, in the user's language.";

@Module({
  imports: [
    SettingsModule,
    ShopModule,
    OrchestratorModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ model }: Settings) => ({ model, system: SYSTEM }),
      // Open to all only because the example listens on loopback and its data is made up.
      http: { public: true, expose: true, plans: true },
    }),
  ],
})
export class AppModule {}
