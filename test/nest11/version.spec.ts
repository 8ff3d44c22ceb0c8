import { createRequire } from 'node:module';
import { Injectable } from '@nestjs/common';

it('runs on Nest 11', () => {
  const load = createRequire(import.meta.url);
  expect(load('./node_modules/@nestjs/common/package.json').version).toMatch(/^11\./);
  expect(Injectable).toBe(load('./node_modules/@nestjs/common').Injectable);
});
