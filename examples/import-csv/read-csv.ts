import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { parse, type Info, type Options } from 'csv-parse';

export interface CsvRecord {
  /** The line on which the record starts, from 1. */
  readonly line: number;
  readonly fields: readonly string[];
  /** Set, with no fields, if the record is not valid CSV. */
  readonly syntaxError?: string;
}

type ParserOutput = { record: string[]; info: Info } | { record?: undefined; code: string };

const MAX_RECORD_BYTES = 64 * 1024;

/** Yields the records of a UTF-8 file. After a syntax error it resumes at the record's second line. */
export async function* readCsv(path: string): AsyncGenerator<CsvRecord, void> {
  // The header's first comma, semicolon or tab.
  const delimiter = /[,;\t]/.exec(await text(createReadStream(path, { end: 1023 })))?.[0] ?? ',';
  let line = 1;
  let offset = 0;
  for (;;) {
    const start = offset;
    let errorCode: string | undefined;
    for await (const output of openParser(path, start, { delimiter, max_record_size: MAX_RECORD_BYTES })) {
      if (output.record === undefined) {
        errorCode = output.code;
        break;
      }
      const fields = output.record.map((field) => field.replace(/\r\n?/g, '\n'));
      if (fields.some((field) => field !== '')) yield { line, fields };
      // Not `info.lines`, which counts a quoted CRLF twice.
      line += fields.join().split('\n').length;
      offset = start + output.info.bytes;
    }
    if (errorCode === undefined) return;
    const syntaxError = errorCode.includes('QUOTE')
      ? 'a quote is unbalanced; enclose the field in quotes, and double each quote inside it'
      : `the record is longer than ${MAX_RECORD_BYTES} bytes, or a quote is not closed`;
    yield { line: line++, fields: [], syntaxError };
    // An unclosed quote has consumed the following records, so skip only one line, ignoring its quotes.
    for await (const output of openParser(path, offset, { quote: false, to: 1 }))
      if (output.record !== undefined) offset += output.info.bytes;
  }
}

/** Emits a syntax error in order with the records. As a stream error, it would discard the buffered records. */
function openParser(path: string, start: number, options: Options): AsyncIterable<ParserOutput> {
  const parser = parse({
    bom: true,
    info: true,
    trim: true,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    skip_records_with_error: true,
    ...options,
  });
  parser.on('skip', ({ code }: { code: string }) => parser.push({ code }));
  // An error of the file destroys the parser, whose iterator then throws it.
  return pipeline(createReadStream(path, { start, highWaterMark: 16 * 1024 }), parser, () => {});
}
