// The tools are the operations of an API in the same process.
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { OpenApiModule } from '../../dist/esm/openapi/index.js';
import { create as runTools } from '../contenders/run-tools.js';
import { serveOnLoopback } from '../support/loopback.js';
import { listen, orchestratorFor } from './app.js';

const headers = { 'content-type': 'application/json' };

function serveApi(tools) {
  const handlers = new Map(tools.map(({ name, handler }) => [`/${name}`, handler]));
  return serveOnLoopback(async (request, response) => {
    const result = await handlers.get(request.url)(await json(request));
    response.writeHead(200, headers).end(JSON.stringify(result));
  });
}

export async function create(job) {
  const paths = job.tools.map(({ name, description, schema }) => {
    const requestBody = { required: true, content: { 'application/json': { schema: z.toJSONSchema(schema) } } };
    return [`/${name}`, { post: { operationId: name, description, requestBody, responses: { 200: { description } } } }];
  });
  const document = { openapi: '3.1.0', info: { title: 'Shop', version: '1' }, paths: Object.fromEntries(paths) };
  const shop = { document, baseURL: await serveApi(job.tools), prefix: '', configure: () => ({ effect: 'read' }) };
  return (await listen({ imports: [orchestratorFor(job), OpenApiModule.forRoot({ apis: { shop } })] })).ask;
}

export async function peer(job) {
  const url = await serveApi(job.tools);
  const post = (name) => async (args) =>
    (await fetch(`${url}/${name}`, { method: 'POST', headers, body: JSON.stringify(args) })).json();
  return runTools({ ...job, tools: job.tools.map((tool) => ({ ...tool, handler: post(tool.name) })) });
}
