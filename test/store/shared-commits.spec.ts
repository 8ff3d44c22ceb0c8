import { SharedCommits } from '../../libs/orchestrator/src/store/sqlite/shared-commits.js';

function open() {
  const [commits, pending] = [[] as string[][], [] as string[]];
  const shared = new SharedCommits(async (work) => {
    pending.length = 0;
    const result = work();
    commits.push([...pending]);
    return result;
  });
  const add = (name) =>
    shared.add(() => {
      if (name === 'bad') throw new Error('Too large.');
      return (pending.push(name), name);
    });
  return { commits, add };
}

it('resolves each job with its own result, once its work is in a commit', async () => {
  const { commits, add } = open();
  const seen = await Promise.all(
    ['a', 'b'].map((name) => add(name).then((own) => commits.flat().includes(own) && own)),
  );
  expect([seen, commits.flat()]).toEqual([
    ['a', 'b'],
    ['a', 'b'],
  ]);
});

it('commits the others once if one job fails', async () => {
  const { commits, add } = open();
  const ends = await Promise.allSettled(['a', 'bad', 'b'].map(add));
  expect([ends.map(({ status }) => status), commits.flat()]).toEqual([
    ['fulfilled', 'rejected', 'fulfilled'],
    ['a', 'b'],
  ]);
});
