export { sqliteStore } from './store.js';
