import type { OpenAITool } from '../model/model.js';
import { OPERATORS } from '../plan/conditions.js';
import { RUN_PLAN } from '../tools/create-tool.js';

const names = { type: 'array', items: { type: 'string' } };

/** Every request pays for this text, so it teaches by one example. */
export const PLAN_TOOL: OpenAITool = {
  type: 'function',
  function: {
    name: RUN_PLAN,
    description: [
      "Run several tool calls in one go, when a call needs another's result. Otherwise call the tools directly.",
      '"${id.result.path}" is a value from an earlier step or turn. Paths: .a.b [0] [*].id [?@.status==\'late\']',
      'Example: {"steps":[{"id":"a","tool":"list_x","args":{},"show":[]},' +
        '{"id":"b","tool":"get_x","forEach":"${a.result}","args":{"id":"${item.id}"},' +
        '"when":[{"left":"${item.size}","op":">","right":5}]}]}',
      'A write runs only if the steps before it succeeded.',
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
              forEach: { type: 'string', description: 'A list: one call for each ${item}. The result is a list' },
              when: {
                type: 'array',
                items: {
                  type: 'object',
                  properties: { left: { type: 'string' }, op: { type: 'string', enum: OPERATORS }, right: {} },
                  required: ['left', 'op'],
                },
              },
              after: names,
              show: { ...names, description: 'Result fields that you need to see. Default: all' },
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
