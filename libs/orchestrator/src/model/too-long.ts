import { ModelError } from '../types/errors.js';

const TOO_LONG = new RegExp(
  [
    'context[ _]?(?:length|window|size|limit)',
    '(?:prompt|input|request|messages?).{0,12}too[ _](?:long|large)',
    'too many (?:input )?tokens(?!.{0,20}wait)',
    'exceeded model token limit', // Kimi
    'range of input length', // Qwen
    'input length.{0,40}exceeds',
    'input token count.{0,40}exceeds', // Gemini
    'prompt exceeds max length|prompt ?超长|超[出过].{0,12}(?:上下文|最大长度|长度限制)', // GLM
    'maximum prompt length', // xAI
    'reduce the length of the messages', // Groq
    'maximum model length|max_model_len', // vLLM
  ].join('|'),
  'i',
);

/** Whether a provider's refusal is about the length of the prompt. */
export const saysTooLong = (words: string): boolean => TOO_LONG.test(words);

export const isTooLong = (error: unknown): error is ModelError =>
  error instanceof ModelError && error.problem === 'too_long';
