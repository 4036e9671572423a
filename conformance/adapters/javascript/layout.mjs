// Chunk keys, and the chunks of ordinary arrays. A chunk goes by its number in C order.
//
// Every kind of chunk table has `find(number)`, which gives a value or null; `numbers()`, the
// chunks that are present; and `layout()`. A value has a `size` and `read(start, end)`.
import { fail } from "./checks.mjs";
import { below, isLocalFile, listFolder, readFile } from "./storage.mjs";

const MAX_PROBED_CHUNKS = 2 ** 24;

export const valueOfBytes = (bytes) => ({
  size: bytes.length,
  read: async (start, end) => bytes.subarray(start, end),
});

/** LAY-001. */
export function chunkKey({ grid, keyEncoding }, separator, number) {
  const names = [];
  for (const length of grid.toReversed()) {
    names.unshift(number % length);
    number = (number - names[0]) / length;
  }
  return (keyEncoding === "default" ? ["c", ...names] : names).join(separator) || "0";
}

/** The inverse of chunkKey, or null if the key names no chunk (MAN-012, RNG-002). */
export function chunkNumber({ grid, keyEncoding }, separator, key) {
  const names = key.split(separator);
  if (keyEncoding === "default" && names.shift() !== "c") return null;
  if (keyEncoding === "v2" && grid.length === 0) return key === "0" ? 0 : null;
  const fits = (name, axis) => /^(0|[1-9]\d*)$/.test(name) && Number(name) < grid[axis];
  if (names.length !== grid.length || !names.every(fits)) return null;
  return names.reduce((number, name, axis) => number * grid[axis] + Number(name), 0);
}

/** The separators that an array's keys may have. Below two dimensions both spell the same. */
function possibleSeparators({ separator, grid }) {
  if (separator) return [separator]; // LAY-002
  return grid.length < 2 ? ["."] : [".", "/"];
}

/** Remembers which spelling an array's chunks have been seen in (LAY-007, DIA-003). */
export class Spelling {
  seen = null;

  constructor(array) {
    this.array = array;
    this.separators = possibleSeparators(array);
  }

  note(separator) {
    this.seen ??= separator;
    if (this.seen !== separator) {
      fail("layout-ambiguous", `/${this.array.path} has both flat and nested chunks`);
    }
  }

  /** The chunk that has this key in any possible spelling, or null. */
  parse(key) {
    const separator = this.separators.find((s) => chunkNumber(this.array, s, key) !== null);
    return separator ? { separator, number: chunkNumber(this.array, separator, key) } : null;
  }

  get separator() {
    return this.seen ?? this.separators[0]; // LAY-008
  }
}

export function ordinaryTable(array, folder) {
  const spelling = new Spelling(array);
  const mustDetect = spelling.separators.length > 1;

  async function find(number) {
    let value = null;
    for (const separator of spelling.separators) { // LAY-006
      const bytes = await readFile(below(folder, chunkKey(array, separator, number)));
      if (!bytes) continue;
      spelling.note(separator);
      value = valueOfBytes(bytes);
    }
    return value;
  }

  async function* numbers() {
    const paths = await listFolder(folder, { recursive: true });
    for (const path of paths ?? []) {
      const chunk = spelling.parse(path);
      if (!chunk || !(await isLocalFile(below(folder, path)))) continue;
      spelling.note(chunk.separator);
      yield chunk.number;
    }
    if (paths) return;
    if (array.chunkCount > MAX_PROBED_CHUNKS) {
      fail("limit-exceeded", `/${array.path} has too many chunks to try each`);
    }
    for (let number = 0; number < array.chunkCount; number++) if (await find(number)) yield number;
  }

  async function layout() {
    if (mustDetect && !spelling.seen) await numbers().next(); // LAY-005: one chunk file tells
    return { separator: spelling.separator, detected: mustDetect && spelling.seen !== null };
  }

  return { find, numbers, layout };
}
