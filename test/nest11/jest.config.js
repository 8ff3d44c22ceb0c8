// The tests that meet Nest's pipeline, with Nest 11 in the place of 12. Its peers, such as rxjs, are the project's own.
import base from '../../jest.config.js';

export default {
  ...base,
  rootDir: '../..',
  testRegex:
    '/(nest-pipeline|routes|requests|declaring-tools|approvals|assistants|hooks|http|http-store|chat-mishaps|nest11/version)\\.spec\\.ts$',
  testPathIgnorePatterns: [],
  moduleNameMapper: {
    '^@nestjs/(common|core|testing|platform-express|platform-fastify)(/.*)?$':
      '<rootDir>/test/nest11/node_modules/@nestjs/$1$2',
    ...base.moduleNameMapper,
  },
};
