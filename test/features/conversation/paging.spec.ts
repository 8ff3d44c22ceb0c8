import { memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot } from '../../support/boot.js';
import { get, jsonOf } from '../../support/http.js';

const user = { id: 'u1' };

it.each(['goes on', 'is deleted'])("gives the next page though the first one's last conversation %s", async (what) => {
  const { orchestrator, url } = await boot({
    store: memoryStore(),
    http: { public: true, user: () => user },
    platform: 'express',
  });
  const say = (conversationId) => orchestrator.run('Hi.', { user, conversationId, model: scriptedModel(['Hello.']) });
  for (const id of ['a', 'b', 'c', 'd']) await say(id);
  const { next } = await jsonOf(get(`${url}/conversations?limit=2`));
  await (what === 'goes on' ? say('c') : orchestrator.deleteConversation('c', { user }));
  expect(await jsonOf(get(`${url}/conversations?limit=2&before=${next}`))).toMatchObject({
    conversations: [{ id: 'b' }, { id: 'a' }],
  });
});
