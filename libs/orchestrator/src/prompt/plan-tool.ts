import type { OpenAITool } from '../model/model.js';
import { OPERATORS } from '../plan/evaluate/conditions.js';
import { RUN_PLAN } from '../tools/options.js';

const names = { type: 'array', items: { type: 'string' } };

/** Every request pays for this text, so it teaches by one example. */
export const PLAN_TOOL: OpenAITool = {
  type: 'function',
  function: {
    name: RUN_PLAN,
    description: [
      "Fetch all you need in one go, when a call needs another's result. Direct calls are independent.",
      'Look before a write that depends on a choice. A write runs only if earlier steps succeed.',
      '"${id.result.path}" is an earlier result: .a [0] [*].id [?@.size==\'M\']. Filters compare exactly, with literals only.',
      '{"steps":[{"id":"a","tool":"list_x","args":{},"show":[]},' +
        '{"id":"b","tool":"get_x","forEach":"${a.result}","args":{"id":"${item.id}"}}]}',
    ].join('\n'),
    parameters: {
      type: 'object',
      properties: {
        steps: {
          type: 'array',
          items: {
            type: 'object',
            properties: {
              id: { type: 'string' },
              tool: { type: 'string' },
              args: { type: 'object', additionalProperties: true },
              forEach: { type: 'string', description: 'One call for each ${item}. Gives a list' },
              when: {
                type: 'array',
                items: {
                  type: 'object',
                  properties: { left: { type: 'string' }, op: { type: 'string', enum: OPERATORS }, right: {} },
                  required: ['left', 'op'],
                },
              },
              after: names,
              show: { ...names, description: 'Paths to see. Default: all' },
              again: { type: 'boolean', description: 'Only if told to' },
            },
            required: ['id', 'tool', 'args'],
          },
        },
      },
      required: ['steps'],
    },
  },
};
