// Runs all properties repeatedly, each round with a new seed, until the deadline or the first failure.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';

const USAGE = 'Usage: npm run soak -- [--minutes 10] [--runs 3000] [--seed n] [start of a file name...]';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    minutes: { type: 'string', default: '10' },
    runs: { type: 'string', default: '3000' },
    seed: { type: 'string' },
  },
});
const [minutes, runs, seed] = [values.minutes, values.runs, values.seed ?? '0'].map(Number) as [
  number,
  number,
  number,
];
if (!(minutes >= 0 && Number.isInteger(runs) && runs > 0 && Number.isInteger(seed))) {
  console.error(USAGE);
  process.exit(2);
}

const files = (positionals.length > 0 ? positionals : ['']).map((name) => `spec/properties/${name}`);
const deadline = Date.now() + minutes * 60_000;
let rounds = 0;
do {
  const roundSeed = values.seed === undefined ? randomInt(2 ** 31) : seed;
  console.log(`Round ${++rounds}: seed ${roundSeed}, ${runs} runs`);
  const { status } = spawnSync(
    process.execPath,
    [
      'node_modules/vitest/vitest.mjs',
      'run',
      '--project=unit',
      '--reporter=dot',
      '--testTimeout=0',
      ...files,
    ],
    {
      stdio: 'inherit',
      env: { ...process.env, PROPERTY_SEED: String(roundSeed), PROPERTY_RUNS: String(runs) },
    },
  );
  if (status !== 0) {
    console.error(
      `To repeat this round: npm run soak -- --seed ${roundSeed} --runs ${runs} ${positionals.join(' ')}`,
    );
    process.exit(1);
  }
} while (values.seed === undefined && Date.now() < deadline);
console.log(`Every property held. Rounds: ${rounds}`);
