import { DatabaseSync } from 'node:sqlite';
import { pull } from 'rx-activity';
import { count, filter, lastValueFrom, map, tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { createImporter } from '../../examples/import-csv/importer.ts';
import { createOrderService } from '../../examples/import-csv/order-service.ts';
import { createOrderParser } from '../../examples/import-csv/orders.ts';
import { readCsv } from '../../examples/import-csv/read-csv.ts';
import { postJson } from '../../examples/support/http-client.ts';
import { startScript } from '../../examples/support/processes.ts';
import { collectValues, throwValue } from '../support/index.ts';
import { createTestPath, startTestServer } from './fixtures.ts';

const HEADER = 'id,sku,quantity,note\n';
const CLEAN_FILE = `${HEADER}1,PEN,2,Café\n2,INK,1,"a, ""b""\nc"\n3,PAD,4,\n`;
const CLEAN_ROWS = [
  { id: '1', sku: 'PEN', quantity: 2, note: 'Café', total_cents: 300 },
  { id: '2', sku: 'INK', quantity: 1, note: 'a, "b"\nc', total_cents: 900 },
  { id: '3', sku: 'PAD', quantity: 4, note: '', total_cents: 1700 },
];

const createRows = (rowCount: number, note = '') =>
  Array.from({ length: rowCount }, (_, index) => `A${index},PEN,1,${note}\n`).join('');
const startExample = (inputPath: string, databasePath: string) =>
  startScript('examples/import-csv/main.ts', [inputPath, '--database', databasePath]);

function readRows(databasePath: string, columns = '*') {
  using database = new DatabaseSync(databasePath);
  return database.prepare(`SELECT ${columns} FROM orders ORDER BY rowid`).all();
}

async function importContent(content: string | Uint8Array) {
  const databasePath = createTestPath();
  const { code, stderr } = await startExample(createTestPath(content), databasePath).exited;
  return { code, stderr, rows: code === 2 ? undefined : readRows(databasePath) };
}

describe('the CSV import example', () => {
  it('imports its sample file', async () => {
    const databasePath = createTestPath();
    const stdout = await startScript('examples/import-csv/main.ts', [
      '--database',
      databasePath,
    ]).waitForSuccess();
    expect(stdout).toBe(`Stored 20000 rows in ${databasePath}. 0 failed.\n`);
    expect(readRows(databasePath, 'count(*) AS count')).toEqual([{ count: 20_000 }]);
  });

  it.for(
    Object.entries({
      'a clean file': CLEAN_FILE,
      'semicolons, and an integer with decimals': CLEAN_FILE.replace(/,(?! )/g, ';').replace(';4;', ';4.0;'),
      tabs: CLEAN_FILE.replace(/,(?! )/g, '\t'),
      'a BOM and CRLF': `\uFEFF${CLEAN_FILE.replaceAll('\n', '\r\n')}`,
      'another letter case and spaces in the header': CLEAN_FILE.replace(
        HEADER,
        'ID, Sku ,"QUANTITY",Note\r\n',
      ),
      'empty rows and no final line break': `\n${CLEAN_FILE.replace('\n3', '\n\n,,,\n3').trimEnd()}`,
      'reordered and additional columns':
        'note,extra,quantity,sku,id\nCafé,x,2,PEN,1\n"a, ""b""\nc",x,1,INK,2\n,x,4,PAD,3\n',
    }),
  )('reads %s', async ([, content]) => {
    expect(await importContent(content)).toEqual({ code: 0, stderr: '', rows: CLEAN_ROWS });
  });

  it.for(['\n', '\r\n'])(
    'reports each bad row with its line and stores the others, with %j',
    async (lineBreak) => {
      const lines = [
        '\uFEFFid,sku,quantity,note',
        '1,PEN,1,"two',
        'lines, é"',
        '',
        'bad,PEN,1.000,',
        'bad,CUP,1,',
        'bad,PEN',
        '1,INK,1,',
        'bad,PEN,1,12" ruler',
        '2,PEN,1,',
        'bad,PEN,1,"closed by the next row',
        '3,PEN,1,"quoted"',
        'bad,PEN,1,"never closed',
        '4,PEN,1,',
        ',PEN,1,',
      ];
      const { code, stderr, rows } = await importContent(lines.join(lineBreak));
      const quoteMessage =
        'a quote is unbalanced; enclose the field in quotes, and double each quote inside it';
      expect(
        stderr
          .trimEnd()
          .split('\n')
          .sort(new Intl.Collator('en', { numeric: true }).compare),
      ).toEqual([
        'Line 5: quantity "1.000" must be an integer from 1 to 999999999, in digits only',
        'Line 6: sku "CUP" is unknown',
        'Line 7: expected 4 fields, but found 2',
        'Line 8: id "1" is already stored with other values',
        `Line 9: ${quoteMessage}`,
        `Line 11: ${quoteMessage}`,
        `Line 13: ${quoteMessage}`,
        'Line 15: id "" is empty',
      ]);
      expect([code, rows!.map(({ id }) => id)]).toEqual([1, ['1', '2', '3', '4']]);
    },
  );

  it('loses no row after an unclosed quote in the middle of a long file', async () => {
    const { stderr, rows } = await importContent(
      HEADER + createRows(10_000).replace('A2000,PEN,1,', 'A2000,PEN,1,"'),
    );
    expect(stderr).toBe('Line 2002: the record is longer than 65536 bytes, or a quote is not closed\n');
    expect(rows).toHaveLength(9999);
  });

  it('rejects a row that is not UTF-8', async () => {
    expect(await importContent(Buffer.from(CLEAN_FILE, 'latin1'))).toEqual({
      code: 1,
      stderr: 'Line 2: note "Caf\uFFFD" is not UTF-8; save the file as UTF-8\n',
      rows: CLEAN_ROWS.slice(1),
    });
  });

  it.for([
    ['id,sku,note\n', 'must have one column "quantity", but has 0: ["id","sku","note"]'],
    ['id,ID,sku,quantity,note\n', 'must have one column "id", but has 2'],
    ['', 'The file is empty'],
  ])('rejects the header %j', async ([content, message]) => {
    const { code, stderr } = await importContent(content!);
    expect(stderr).toContain(message);
    expect(code).toBe(2);
  });

  it('names a missing file', async () => {
    const path = createTestPath();
    const { code, stderr } = await startExample(path, createTestPath()).exited;
    expect([code, stderr]).toEqual([2, `ENOENT: no such file or directory, open '${path}'\n`]);
  });

  it('stores each row once when two processes import into one database', async () => {
    const [inputPath, databasePath] = [createTestPath(HEADER + createRows(5000)), createTestPath()];
    await Promise.all([1, 2].map(() => startExample(inputPath, databasePath).waitForSuccess()));
    expect(readRows(databasePath, 'id')).toHaveLength(5000);
  });

  it.for(['SIGINT', 'SIGKILL'] as const)(
    'completes an import that %s ended, when run again',
    async (signal) => {
      // The error of the bad row is the signal that the import is in progress.
      const inputPath = createTestPath(HEADER + createRows(40_000).replace('A5000,', 'bad\nA5000,'));
      const databasePath = createTestPath();
      const example = startExample(inputPath, databasePath);
      await example.waitFor(/Line 5002/);
      const { code, stdout } = await example.kill(signal);
      const ids = readRows(databasePath, 'id').map(({ id }) => id);
      expect(ids).toEqual(ids.map((_, index) => `A${index}`));
      if (signal === 'SIGINT') {
        expect([code, stdout]).toEqual([130, `Stored ${ids.length} rows in ${databasePath}. 1 failed.\n`]);
        expect(ids.length).toBeGreaterThanOrEqual(5000);
      }
      expect(ids.length).toBeLessThan(40_000);
      await startExample(inputPath, databasePath).exited;
      expect(readRows(databasePath, 'id')).toHaveLength(40_000);
    },
  );
});

describe('createImporter', () => {
  it('retains less than 20 MB more memory at any point of a 30 MB file than before it', async () => {
    const records = readCsv(createTestPath(HEADER + createRows(100_000, 'x'.repeat(300))));
    using database = new DatabaseSync(createTestPath());
    const url = await startTestServer(createOrderService(database));
    const measureRetainedBytes = () => {
      globalThis.gc!();
      const { heapUsed, arrayBuffers } = process.memoryUsage();
      return heapUsed + arrayBuffers;
    };
    // Loads `fetch`, and releases the file's content from the stack.
    await postJson(`${url}/prices`, []);
    const baseline = measureRetainedBytes();
    const importer = createImporter(url, createOrderParser((await records.next()).value), throwValue);
    const growths = await collectValues(
      pull(records).pipe(
        importer,
        filter((_, index) => index % 10_000 === 9999),
        map(() => measureRetainedBytes() - baseline),
      ),
    );
    expect(growths).toHaveLength(10);
    expect(Math.max(...growths)).toBeLessThan(20e6);
  });

  it('reads a bounded number of rows ahead of the inserts, and retries an insert whose response was lost', async () => {
    using database = new DatabaseSync(':memory:');
    const handleRequest = createOrderService(database);
    let insertCount = 0;
    const url = await startTestServer(async (request) => {
      const reply = await handleRequest(request);
      if (request.url === '/orders' && ++insertCount === 2) request.socket.destroy();
      return reply;
    });
    let [storedCount, maxLead] = [0, 0];
    function* generateRecords() {
      for (let line = 1; line <= 30_000; line++) {
        maxLead = Math.max(maxLead, line - storedCount);
        yield { line, fields: [String(line), 'PEN', '1', ''] };
      }
    }
    const parseOrder = createOrderParser({ line: 0, fields: ['id', 'sku', 'quantity', 'note'] });
    const job$ = pull(generateRecords()).pipe(
      createImporter(url, parseOrder, throwValue),
      tap(() => storedCount++),
    );
    expect(await lastValueFrom(job$.pipe(count()))).toBe(30_000);
    expect(database.prepare('SELECT count(*) AS count FROM orders').get()).toEqual({ count: 30_000 });
    expect(maxLead).toBeLessThan(6000);
    expect(insertCount).toBeLessThan(300);
  });
});
