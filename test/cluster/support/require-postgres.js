import { findPostgres } from './postgres-server.js';

export default function requirePostgres() {
  try {
    findPostgres();
  } catch (error) {
    console.error(`\n${error.message}`);
    process.exit(1);
  }
}
