// A dataset as the keys and values of a Zarr store.
import { fail, isInteger, isObject } from "./checks.mjs";
import { splitPath } from "./dataset.mjs";
import { stringify } from "./json.mjs";
import { chunkKey, chunkNumber, valueOfBytes } from "./layout.mjs";
import { joinPath } from "./storage.mjs";

const METADATA_NAMES = { 2: [".zarray", ".zgroup", ".zattrs", ".zmetadata"], 3: ["zarr.json"] };

/** RNG-005. */
function withoutGuard({ zchunkstore, ...document }) {
  const consolidated = document.consolidated_metadata;
  if (!isObject(consolidated?.metadata)) return document;
  const nodes = Object.entries(consolidated.metadata).map(([at, node]) => [at, withoutGuard(node)]);
  const metadata = Object.fromEntries(nodes);
  return { ...document, consolidated_metadata: { ...consolidated, metadata } };
}

async function shownDocument(dataset, path, name) {
  const document = await dataset.document(joinPath(path, name));
  if (!isObject(document)) return null;
  if (name === "zarr.json") return withoutGuard((await dataset.node(path)).document);
  if (name !== ".zarray" || document.dimension_separator) return document;
  // The library above would take an undeclared layout to be flat, and find no chunk.
  const { separator } = await (await dataset.array(path)).table.layout();
  return { ...document, dimension_separator: separator };
}

/** The value of a key, or null if it is absent (RNG-001, RNG-002). */
export async function findValue(dataset, key) {
  const names = splitPath(key);
  if (names.join("/") !== key) return null;
  if (METADATA_NAMES[dataset.format].includes(names.at(-1))) {
    const document = await shownDocument(dataset, names.slice(0, -1).join("/"), names.at(-1));
    return document && valueOfBytes(Buffer.from(stringify(document)));
  }
  for (let length = 0; length < names.length; length++) {
    const path = names.slice(0, length).join("/");
    if ((await dataset.findNode(path))?.type !== "array") continue;
    const array = await dataset.array(path);
    const { separator } = await array.table.layout();
    const number = chunkNumber(array, separator, names.slice(length).join("/"));
    return number === null ? null : array.table.find(number);
  }
  return null;
}

/** RNG-006 to RNG-012. */
function bounds(range, size) {
  const { offset = 0, start = offset, end, suffix } = range;
  if (!Object.values(range).every(isInteger) || end < start) {
    fail("invalid-range", `${JSON.stringify(range)} is not a range`);
  }
  if (suffix !== undefined) return [Math.max(size - suffix, 0), size];
  return [Math.min(start, size), Math.min(end ?? size, size)];
}

export async function getBytes(dataset, key, range) {
  const value = await findValue(dataset, key);
  return value && value.read(...bounds(range ?? {}, value.size));
}

/** RNG-004. Nodes that cannot have a key with the prefix are not opened. */
export async function* listKeys(dataset, prefix, path = "") {
  const folder = path && `${path}/`;
  if (!folder.startsWith(prefix) && !prefix.startsWith(folder)) return;
  const ifWanted = (name) => ((folder + name).startsWith(prefix) ? [folder + name] : []);
  for (const name of METADATA_NAMES[dataset.format]) {
    if (await dataset.document(folder + name)) yield* ifWanted(name);
  }
  if ((await dataset.node(path)).type === "group") {
    for (const child of await dataset.children(path)) {
      yield* listKeys(dataset, prefix, folder + child);
    }
    return;
  }
  const array = await dataset.array(path);
  const { separator } = await array.table.layout();
  for await (const number of array.table.numbers()) {
    yield* ifWanted(chunkKey(array, separator, number));
  }
}
