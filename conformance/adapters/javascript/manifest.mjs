// Versioned manifests, and the bytes that a reference stands for.
import { checkMembers, fail, isInteger, isObject, isString } from "./checks.mjs";
import { chunkNumber, valueOfBytes } from "./layout.mjs";
import { packedTable } from "./packed.mjs";
import { readSpan, resolveUri } from "./storage.mjs";

const REFERENCE_MEMBERS = ["offset", "size", "source", "stride", "count"];
const ignored = () => true;
const SOURCE_MEMBERS = {
  uri: (value) => isString(value) && value !== "",
  size: ignored, stamp: ignored, checksums: ignored, seek_points: ignored,
};

/** MAN-014, MAN-016, RNG-013. `locate` gives the source's URL, once it is needed (MAN-024). */
export function valueOfReference({ offset, size, stride = size, count = 1 }, locate) {
  async function read(start, end) {
    const pieces = [];
    for (let position = start; position < end; position += pieces.at(-1).length) {
      const [piece, skipped] = [Math.floor(position / size), position % size];
      const wanted = Math.min(size - skipped, end - position);
      pieces.push(await readSpan(locate(), offset + piece * stride + skipped, wanted));
    }
    return Buffer.concat(pieces);
  }

  return { size: size * count, read };
}

export function requireSource(url, where) {
  return url ?? fail("source-required", `${where} names no file, and none was given`);
}

/** MAN-018. Node's decoder skips what it does not understand, so the spelling is checked first. */
function valueOfInline(entry, where) {
  if (REFERENCE_MEMBERS.some((name) => name in entry)) {
    fail("invalid-manifest", `${where} is both inline and a reference`);
  }
  const isBase64 = (text) =>
    isString(text) && text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);
  checkMembers(entry, where, { data: isBase64 });
  return valueOfBytes(Buffer.from(entry.data, "base64"));
}

function jsonTable(chunks, array, url, valueOfEntry) {
  const values = new Map();
  for (const [key, entry] of Object.entries(chunks)) {
    const where = `chunk ${key} of ${url}`;
    const number = chunkNumber({ grid: array.grid, keyEncoding: "v2" }, ".", key); // MAN-011
    if (number === null) fail("invalid-chunk-key", `${where} is not in the grid`);
    const isInline = isObject(entry) && "data" in entry;
    values.set(number, (isInline ? valueOfInline : valueOfEntry)(entry, where));
  }
  return { find: (number) => values.get(number) ?? null, numbers: () => values.keys() };
}

export function versionedTable(manifest, url, array, callersSource) {
  if (isInteger(manifest.zchunkstore) && manifest.zchunkstore !== 1) {
    fail("unsupported-feature", `${url} has the version ${manifest.zchunkstore}`); // MAN-009
  }
  checkMembers(manifest, url, { zchunkstore: isInteger }, {
    chunks: isObject, packed: isObject, revision: isString,
    sources: Array.isArray, parts: Array.isArray,
  });
  const { chunks, packed, sources = [], parts = [] } = manifest;
  if (parts.length > 0) fail("unsupported-feature", `${url} has parts`); // MAN-005
  if (array.guard?.parts) fail("invalid-manifest", `${url} lacks the parts that its guard names`);
  if (!chunks === !packed) fail("invalid-manifest", `${url} needs chunks or packed`); // MAN-010
  for (const source of sources) checkMembers(source, `a source of ${url}`, {}, SOURCE_MEMBERS);

  function valueOfEntry(entry, where) {
    checkMembers(entry, where, { offset: isInteger, size: isInteger }, {
      source: isInteger, stride: isInteger, count: isInteger,
    });
    const { offset, size, source = 0, stride = size, count = 1 } = entry;
    if (source >= sources.length) fail("invalid-manifest", `${where} has no source`); // MAN-015
    const end = offset + stride * (count - 1) + size;
    if ("stride" in entry !== "count" in entry || count < 1 || stride < size || !isInteger(end)) {
      fail("invalid-manifest", `${where} has an invalid stride, count or end`); // MAN-017
    }
    const { uri } = sources[source];
    const locate = () => (uri ? resolveUri(uri, url) : requireSource(callersSource, url));
    return valueOfReference(entry, locate); // MAN-022
  }

  const table = (packed ? packedTable : jsonTable)(packed ?? chunks, array, url, valueOfEntry);
  return { ...table, layout: () => ({ separator: array.separator ?? ".", detected: false }) };
}
