import { existsSync, readFileSync } from 'node:fs';
import { Global, Module } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import type { ModelOptions } from 'nestjs-tool-orchestrator';
import { z } from 'zod';
import { LOCAL_MODEL_FILE, type LocalModel } from './local-model/address.js';

export abstract class Settings {
  abstract port: number;
  abstract database: string;
  abstract runStore: string;
  abstract databaseUrl: string | undefined;
  abstract model: ModelOptions | undefined;
  /** False for the small local model, which cannot write one. */
  abstract plans: boolean;
}

export const NO_MODEL_HELP = `No model is configured. Add these to .env.local, for any OpenAI-compatible server:

  MODEL_NAME=deepseek-flash
  MODEL_BASE_URL=https://api.deepseek.com/v1
  MODEL_API_KEY=<your key>

Or, with Ollama installed and no key, run "npm run model" in another terminal.`;

const PORT_RULE = 'must be a number from 0 to 65535';
const variables = z
  .object({
    PORT: z.coerce.number(PORT_RULE).int(PORT_RULE).min(0, PORT_RULE).max(65_535, PORT_RULE).default(3000),
    SHOP_DATABASE: z.string().default(':memory:'),
    RUN_STORE: z.string().default(':memory:'),
    DATABASE_URL: z
      .string()
      .regex(/^postgres(?:ql)?:\/\/\S*$/, 'must be a URL such as postgres://user:password@localhost/shop')
      .optional(),
    MODEL_NAME: z.string().optional(),
    MODEL_BASE_URL: z
      .url({ protocol: /^https?$/, error: 'must be a URL such as https://api.deepseek.com/v1' })
      .optional(),
    MODEL_API_KEY: z
      .string()
      .regex(/^[!-~]+$/, 'may hold only ASCII characters, without spaces or curly quotes')
      .optional(),
  })
  .refine((env) => env.MODEL_NAME || !(env.MODEL_BASE_URL || env.MODEL_API_KEY), {
    path: ['MODEL_NAME'],
    error: 'is needed too',
  })
  // Without this, a forgotten line would send another provider's key to OpenAI.
  .refine((env) => env.MODEL_BASE_URL || !env.MODEL_NAME, {
    path: ['MODEL_BASE_URL'],
    error: 'is needed too. For OpenAI it is https://api.openai.com/v1',
  });

export function readSettings(read: (name: string) => string | undefined): Settings {
  const given = Object.keys(variables.shape).map((name) => [name, read(name)?.trim() || undefined]);
  const { data: env, error } = variables.safeParse(Object.fromEntries(given));
  if (error) {
    const faults = error.issues.map(({ path, message }) => `  ${path.join('.')} ${message}`);
    throw new Error(`Correct these settings in .env.local or the environment:\n${faults.join('\n')}`);
  }
  const configured = env.MODEL_NAME && { name: env.MODEL_NAME, baseURL: env.MODEL_BASE_URL, apiKey: env.MODEL_API_KEY };
  return {
    port: env.PORT,
    database: env.SHOP_DATABASE,
    runStore: env.RUN_STORE,
    databaseUrl: env.DATABASE_URL,
    model: configured || localModel(),
    plans: !!configured || !existsSync(LOCAL_MODEL_FILE),
  };
}

/** For a command that boots the shop: the real store belongs to `npm start`, and its runs are not ours to take up. */
export function keepRunsInMemory(): void {
  Object.assign(process.env, { RUN_STORE: ':memory:', DATABASE_URL: '' });
}

function localModel(): ModelOptions | undefined {
  if (!existsSync(LOCAL_MODEL_FILE)) return undefined;
  // Ollama's OpenAI endpoint samples at temperature 1 unless told otherwise, whatever the Modelfile says.
  return { ...(JSON.parse(readFileSync(LOCAL_MODEL_FILE, 'utf8')) as LocalModel), params: { temperature: 0 } };
}

@Global()
@Module({
  imports: [ConfigModule.forRoot({ envFilePath: ['.env.local', '.env'] })],
  providers: [
    {
      provide: Settings,
      inject: [ConfigService],
      useFactory: (config: ConfigService) => readSettings((name) => config.get<string>(name)),
    },
  ],
  exports: [Settings],
})
export class SettingsModule {}
