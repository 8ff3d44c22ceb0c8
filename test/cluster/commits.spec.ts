import { itSurvivesKills } from '../commits/checks.js';
import { postgres } from './support/setup.js';

itSurvivesKills(() => postgres.newDatabase());
