// A streamed chat over HTTP. The client is in the server's process, and does the same little work for each.
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { Body, Controller, Post, Res } from '@nestjs/common';
import { convertToModelMessages, streamText } from 'ai';
import { settingsOf } from '../contenders/ai-sdk.js';
import { definitionsOf } from '../contenders/ours.js';
import { decorate, listen, orchestratorFor } from './app.js';

const agent = new Agent({ keepAlive: true });
const headers = { 'content-type': 'application/json', accept: 'text/event-stream' };

function client(url, bodyFor, textIn) {
  let asked = 0;
  return async (question) => {
    const body = JSON.stringify(bodyFor(question, String(asked++)));
    const response = await new Promise((resolve, reject) =>
      request(url, { method: 'POST', agent, headers }, resolve).on('error', reject).end(body),
    );
    const lines = (await text(response)).split('\n').filter((line) => line.startsWith('data: {'));
    return lines.map((line) => textIn(JSON.parse(line.slice('data: '.length))) ?? '').join('');
  };
}

const chatClient = (url) =>
  client(
    url,
    (question, id) => ({ id, messages: [{ id, role: 'user', parts: [{ type: 'text', text: question }] }] }),
    ({ type, delta }) => (type === 'text-delta' ? delta : undefined),
  );

/** With `expose`, since the AI SDK sends each call's arguments and result too. */
async function serve(job) {
  const imports = [orchestratorFor(job, { http: { public: true, expose: true } })];
  return `${(await listen({ imports }, { tools: definitionsOf(job.tools) })).url}/orchestrator`;
}

export const runs = async (job) =>
  client(
    `${await serve(job)}/runs`,
    (input) => ({ input }),
    (event) => (event.type === 'text_delta' ? event.text : undefined),
  );

export const completions = async (job) =>
  client(
    `${await serve(job)}/v1/chat/completions`,
    (content) => ({ model: 'any', stream: true, messages: [{ role: 'user', content }] }),
    ({ choices }) => choices[0]?.delta.content,
  );

export const chat = async (job) => chatClient(`${await serve(job)}/chat`);

export async function peer(job) {
  const settings = settingsOf(job);
  class Chat {
    async post({ messages }, response) {
      await streamText({ ...settings, messages: await convertToModelMessages(messages) }).pipeUIMessageStreamToResponse(
        response,
      );
    }
  }
  Body()(Chat.prototype, 'post', 0);
  Res()(Chat.prototype, 'post', 1);
  decorate(Chat, 'post', [Object, Object], Post());
  Controller('chat')(Chat);
  return chatClient(`${(await listen({ controllers: [Chat] })).url}/chat`);
}
