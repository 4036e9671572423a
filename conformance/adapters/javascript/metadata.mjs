// Checks Zarr v2 and v3 metadata, and brings both to one form.
import { checkMembers, fail, isInteger, isObject, isString } from "./checks.mjs";

const MAX_DIMENSIONS = 32;
const V2_KINDS = { i: "int", u: "uint", f: "float" };
const GROUP_MEMBERS = [
  "zarr_format", "node_type", "attributes", "zchunkstore", "consolidated_metadata",
];
const ARRAY_MEMBERS = [
  ...GROUP_MEMBERS, "shape", "data_type", "fill_value", "chunk_grid", "chunk_key_encoding",
  "codecs", "dimension_names", "storage_transformers",
];
const OPTIONAL_GUARD_MEMBERS = {
  revision: (value) => isString(value) && /^[0-9a-z]{1,64}$/.test(value),
  parts: (value) => typeof value === "boolean",
  attribute_types: isObject,
  attachments: isObject,
};

export function demand(condition, path, what) {
  if (!condition) fail("invalid-metadata", `/${path} has invalid metadata: ${what}`);
}

/** Zarr v3 lets a bare name stand for an extension with no configuration. */
function extension(value, path, what) {
  const { name, configuration = {} } = isString(value) ? { name: value } : value ?? {};
  demand(isString(name) && isObject(configuration), path, what);
  return { name, configuration };
}

/** MAN-028, for what groups and arrays share. */
export function checkNode({ path, format, document, type, attributes }) {
  demand(isObject(document) && document.zarr_format === format, path, "zarr_format");
  demand(type === "array" || type === "group", path, "node_type");
  demand(isObject(attributes), path, "attributes");
  if (format === 2) return;
  const known = type === "array" ? ARRAY_MEMBERS : GROUP_MEMBERS;
  for (const [name, value] of Object.entries(document)) {
    if (!known.includes(name) && value?.must_understand !== false) {
      fail("unsupported-feature", `/${path} has the member ${name}`);
    }
  }
  if (document.zchunkstore === undefined) return;
  const required = { must_understand: (value) => value === true };
  const where = `the guard of /${path}`;
  checkMembers(document.zchunkstore, where, required, OPTIONAL_GUARD_MEMBERS, "invalid-metadata");
}

function fromV2({ path, document, attributes }) {
  const { dtype, order, chunks, filters = null, compressor = null } = document;
  demand(isString(dtype) || Array.isArray(dtype), path, "dtype");
  demand(order === "C" || order === "F", path, "order");
  demand(filters === null || Array.isArray(filters), path, "filters");
  const numcodec = (codec) => {
    demand(isString(codec?.id), path, "a codec's id");
    const { id, ...configuration } = codec;
    return { name: `numcodecs.${id}`, configuration };
  };
  const [, kind, width] = /^[<>|]([iuf])(\d+)$/.exec(dtype) ?? [];
  const otherType = /^[<>|]b1$/.test(dtype) ? "bool" : String(dtype);
  const reversed = document.shape.map((_, axis) => axis).reverse();
  return {
    chunkShape: chunks,
    dataType: kind ? V2_KINDS[kind] + 8 * width : otherType,
    codecs: [
      ...(order === "F" ? [{ name: "transpose", configuration: { order: reversed } }] : []),
      { name: "bytes", configuration: { endian: dtype[0] === ">" ? "big" : "little" } },
      ...[...(filters ?? []), ...(compressor === null ? [] : [compressor])].map(numcodec),
    ],
    keyEncoding: "v2",
    separator: document.dimension_separator ?? null,
    dimensionNames: attributes._ARRAY_DIMENSIONS ?? null,
  };
}

function fromV3({ path, document }) {
  const { codecs, storage_transformers: transformers = [], dimension_names: names } = document;
  const grid = extension(document.chunk_grid, path, "chunk_grid");
  const encoding = extension(document.chunk_key_encoding, path, "chunk_key_encoding");
  demand(Array.isArray(codecs) && Array.isArray(transformers), path, "codecs or transformers");
  demand(document.fill_value !== null, path, "fill_value");
  demand(names == null || names.length === document.shape.length, path, "dimension_names");
  if (grid.name !== "regular" || transformers.length > 0) {
    fail("unsupported-feature", `/${path} has an irregular grid or a storage transformer`);
  }
  if (encoding.name !== "default" && encoding.name !== "v2") {
    fail("unsupported-feature", `/${path} has the key encoding ${encoding.name}`); // LAY-003
  }
  const { separator = encoding.name === "default" ? "/" : "." } = encoding.configuration;
  demand(separator !== null, path, "separator");
  return {
    chunkShape: grid.configuration.chunk_shape,
    dataType: extension(document.data_type, path, "data_type").name,
    codecs: codecs.map((codec) => extension(codec, path, "codecs")),
    keyEncoding: encoding.name,
    separator,
    dimensionNames: names ?? null,
    guard: document.zchunkstore,
  };
}

/** An array's metadata. Its `separator` is null if the layout is undeclared. */
export function arrayMetadata(node) {
  const { path, document: { shape, fill_value: fillValue } } = node;
  demand(Array.isArray(shape) && shape.every(isWhole), path, "shape");
  demand(fillValue !== undefined, path, "fill_value");
  const array = node.format === 2 ? fromV2(node) : fromV3(node);
  const { chunkShape, separator } = array;
  demand(Array.isArray(chunkShape) && chunkShape.length === shape.length, path, "chunk shape");
  demand(chunkShape.every((length) => isInteger(length) && length > 0), path, "chunk shape");
  demand([".", "/", null].includes(separator), path, "separator"); // LAY-003
  const grid = shape.map((length, axis) => Math.ceil(Number(length) / chunkShape[axis]));
  const chunkCount = product(grid);
  if (shape.length > MAX_DIMENSIONS || !shape.every(isInteger) || !isInteger(chunkCount)) {
    fail("limit-exceeded", `/${path} has too many dimensions or chunks`); // MAN-034
  }
  return { ...array, path, shape, fillValue, grid, chunkCount };
}

const isWhole = (value) => isInteger(value) || (typeof value === "bigint" && value > 0n);
export const product = (lengths) => lengths.reduce((total, length) => total * length, 1);
