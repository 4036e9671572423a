// Unversioned manifests, and datasets that are one document.
import { pathToFileURL } from "node:url";
import { checkMembers, fail, isInteger, isObject, isString } from "./checks.mjs";
import { Spelling } from "./layout.mjs";
import { requireSource, valueOfReference } from "./manifest.mjs";
import { joinPath, pathOf, resolveUri } from "./storage.mjs";

const DOCUMENT_KEY = /(^|\/)(\.zgroup|\.zarray|\.zattrs|zarr\.json|\.zchunkstore)$/;
const IGNORED_KEY = /(^|\/)\.(zmetadata|zrefstore)$/;
const ARRAY_TO_BYTES = ["bytes", "sharding_indexed", "vlen-utf8", "vlen-bytes"];

/** DIA-002: the prefixes that keys may have. */
function possiblePrefixes(folder) {
  const names = pathOf(folder).split("/").filter(Boolean);
  return ["", ...names.map((_, index) => `${names.slice(-1 - index).join("/")}/`)];
}

/** DIA-007, DIA-014. */
function sourceUrl(uri, url, { source, sidecarSource }) {
  if (source || !uri) return requireSource(source ?? sidecarSource, url);
  return resolveUri(uri.startsWith("/") ? pathToFileURL(uri).pathname : uri, url);
}

export function unversionedTable(manifest, url, array, folder, fallbacks) {
  const { source = {}, ...members } = manifest;
  if (!isObject(source) || !isString(source.uri ?? "")) {
    fail("invalid-manifest", `${url} has an invalid source`);
  }
  if ("type" in source || "gcol_offsets" in source) {
    fail("unsupported-feature", `/${array.path} has its data in HDF5's global heap`); // DIA-010
  }
  const spelling = new Spelling(array);
  const parse = (prefix, key) => {
    if (!key.startsWith(prefix)) return null;
    if (array.chunkCount === 1 && key === `${prefix}0`) return { number: 0 }; // DIA-004
    return spelling.parse(key.slice(prefix.length));
  };
  const keys = Object.keys(members);
  const fitsFirstKey = (prefix) => keys.length > 0 && parse(prefix, keys[0]);
  const prefix = possiblePrefixes(folder).find(fitsFirstKey) ?? "";
  const values = new Map();
  for (const key of keys) {
    const where = `chunk ${key} of /${array.path}`;
    const chunk = parse(prefix, key) ?? fail("invalid-chunk-key", `${where} is not in the grid`);
    if (chunk.separator) spelling.note(chunk.separator);
    if (values.has(chunk.number)) fail("duplicate-key", `${where} is listed twice`);
    checkMembers(members[key], where, { offset: isInteger, size: isInteger }); // DIA-006
    const locate = () => sourceUrl(source.uri, url, fallbacks);
    values.set(chunk.number, valueOfReference(members[key], locate));
  }
  return {
    find: (number) => values.get(number) ?? null,
    numbers: () => values.keys(),
    layout: () => ({ separator: spelling.separator, detected: false }),
  };
}

/** DIA-011, DIA-015: what the writers of single documents leave out of an array's metadata. */
function completeArray(document, format) {
  if (format === 2) return { compressor: null, filters: null, ...document };
  const { codecs } = document;
  const nameOf = (codec) => codec?.name ?? codec;
  if (!Array.isArray(codecs) || codecs.some((codec) => ARRAY_TO_BYTES.includes(nameOf(codec)))) {
    return document;
  }
  const position = codecs.findLastIndex((codec) => nameOf(codec) === "transpose") + 1;
  const bytes = { name: "bytes", configuration: { endian: "little" } };
  return { ...document, codecs: codecs.toSpliced(position, 0, bytes) };
}

function ancestorsOf(key) {
  const names = key.split("/");
  return names.map((_, length) => names.slice(0, length).join("/"));
}

/** The documents of a store, by key, that a single document stands for (DIA-011 to DIA-013). */
export function unfoldSingleDocument(members, url) {
  const documents = new Map(Object.entries(members).filter(([key]) => DOCUMENT_KEY.test(key)));
  const format = [...documents.keys()].some((key) => key.endsWith("zarr.json")) ? 3 : 2;
  const nodeKey = format === 3 ? /(^|\/)zarr\.json$/ : /(^|\/)\.z(array|group)$/;
  const nodeKeys = [...documents.keys()].filter((key) => nodeKey.test(key));
  if (nodeKeys.length === 0) fail("node-not-found", `${url} holds no Zarr metadata`);

  const references = new Map();
  for (const key of nodeKeys) {
    if (key.endsWith(".zarray") || members[key]?.node_type === "array") {
      documents.set(key, completeArray(members[key], format));
      references.set(ancestorsOf(key).at(-1), {});
    }
  }
  for (const path of nodeKeys.flatMap(ancestorsOf)) {
    const key = joinPath(path, format === 3 ? "zarr.json" : ".zgroup");
    const group = format === 3 ? { zarr_format: 3, node_type: "group" } : { zarr_format: 2 };
    if (!references.has(path) && !documents.has(key)) documents.set(key, group);
  }
  for (const [key, reference] of Object.entries(members)) {
    if (DOCUMENT_KEY.test(key) || IGNORED_KEY.test(key)) continue;
    const path = ancestorsOf(key).findLast((ancestor) => references.has(ancestor));
    if (path === undefined) fail("invalid-chunk-key", `${key} in ${url} is in no array`);
    references.get(path)[key] = reference;
  }
  for (const [path, manifest] of references) {
    const key = joinPath(path, ".zchunkstore");
    if (!documents.has(key)) documents.set(key, manifest);
  }
  return documents;
}
