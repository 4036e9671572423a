// Packed chunk tables: a tree of binary pages.
import { crc32, inflateRawSync } from "node:zlib";
import { checkMembers, fail, isInteger, isString } from "./checks.mjs";
import { readSpan, resolveUri } from "./storage.mjs";

const HEADER_SIZE = 10;
const MAX_ROWS = 4096;
const MAX_WIDTH = 7;
const MAX_PAGE_SIZE = 2 ** 18;
const MAX_DEPTH = 4;

const signed = (stored) => (stored % 2n === 0n ? stored / 2n : -(stored + 1n) / 2n);

/** The stored values by column, as BigInt because an offset's can exceed 2^53. */
function storedColumns(bytes, invalid) {
  const rowCount = bytes.readUInt32LE(0);
  const widths = [...bytes.subarray(4, HEADER_SIZE)];
  if (rowCount < 1 || rowCount > MAX_ROWS || Math.max(...widths) > MAX_WIDTH) invalid("header");
  const planesSize = rowCount * widths.reduce((sum, width) => sum + width);
  let planes = bytes.subarray(HEADER_SIZE);
  try {
    if (planesSize > 0) planes = inflateRawSync(planes, { maxOutputLength: planesSize });
  } catch {
    invalid("deflate stream");
  }
  if (planes.length !== planesSize) invalid("size of planes");
  let position = 0;
  return widths.map((width) => {
    const column = new Array(rowCount).fill(0n);
    for (let shift = 0n; shift < 8 * width; shift += 8n) {
      for (let row = 0; row < rowCount; row++) column[row] |= BigInt(planes[position++]) << shift;
    }
    return column;
  });
}

/** PCK-001. */
function decodeRows(bytes, invalid) {
  const [gaps, sources, jumps, sizes, strides, counts] = storedColumns(bytes, invalid);
  const field = (value) => (isInteger(Number(value)) ? Number(value) : invalid("field"));
  let [number, previousEnd] = [-1n, 0n];
  return gaps.map((gap, row) => {
    const offset = previousEnd + signed(jumps[row]);
    number += 1n + gap;
    previousEnd = offset + sizes[row];
    return {
      number: field(number), source: field(sources[row]), offset: field(offset),
      size: field(sizes[row]), stride: field(strides[row]), count: field(counts[row] + 1n),
    };
  });
}

export function packedTable(packed, array, manifestUrl, valueOfEntry) {
  checkMembers(packed, `packed in ${manifestUrl}`, {
    uri: (value) => isString(value) && value !== "",
    depth: (value) => isInteger(value) && value <= MAX_DEPTH,
    offset: isInteger, size: isInteger, crc32: isInteger,
  });
  const url = resolveUri(packed.uri, manifestUrl);
  const root = { ...packed, end: array.chunkCount };

  /** A page's rows: values in a leaf, and pages above that. Each has its `number`. */
  async function readPage({ offset, size, crc32: checksum, depth, number: first, end }) {
    const where = `the page at ${offset} in ${url}`;
    const invalid = (what) => fail("invalid-manifest", `${where} has an invalid ${what}`);
    if (size < HEADER_SIZE || size > MAX_PAGE_SIZE) invalid("size"); // PCK-004
    const bytes = await readSpan(url, offset, size); // PCK-005
    if (crc32(bytes) !== checksum) invalid("checksum"); // PCK-003
    const rows = decodeRows(bytes, invalid);
    const startsRight = first === undefined || rows[0].number === first;
    if (!startsRight || rows.at(-1).number >= end) invalid("chunk number"); // PCK-004
    return rows.map(({ number, stride, count, ...span }, index) => {
      if (depth === 0) {
        return { number, ...valueOfEntry(count > 1 ? { ...span, stride, count } : span, where) };
      }
      const childEnd = rows[index + 1]?.number ?? end;
      return { ...span, number, crc32: span.source, depth: depth - 1, end: childEnd };
    });
  }

  const rowsOf = (page) => (page.rows ??= readPage(page));

  /** PCK-002. */
  async function find(number, page = root) {
    const row = (await rowsOf(page)).findLast((candidate) => candidate.number <= number);
    if (row && page.depth > 0) return find(number, row);
    return row?.number === number ? row : null;
  }

  async function* numbers(page = root) {
    for (const row of await rowsOf(page)) yield* page.depth > 0 ? numbers(row) : [row.number];
  }

  return { find, numbers };
}
