import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ToolRegistry } from 'nestjs-tool-orchestrator';

@Injectable()
export class QuestionsService implements OnModuleInit {
  constructor(private readonly registry: ToolRegistry) {}

  onModuleInit(): void {
    this.registry.register({
      name: 'ask_customer',
      description: 'Ask the customer to choose, when no other tool can tell',
      group: 'questions',
      parameters: { type: 'object', properties: { question: { type: 'string' } }, required: ['question'] },
      returns: { type: 'string' },
      client: true,
    });
  }
}
