// An array's elements. zarrita decodes the chunks.
import * as zarr from "zarrita";
import { fail } from "./checks.mjs";
import { chunkNumber } from "./layout.mjs";
import { demand, product } from "./metadata.mjs";

const TYPED_ARRAYS = new Map(Object.entries({
  bool: Uint8Array, float32: Float32Array, float64: Float64Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
}));

const sequence = (length, item = (index) => index) => Array.from({ length }, (_, i) => item(i));

function* combinations([first, ...rest], chosen = []) {
  if (!first) yield chosen;
  else for (const item of first) yield* combinations(rest, [...chosen, item]);
}

/** MAN-013. zarrita reads neither hexadecimal floats nor a null for 64-bit integers. */
function fillValueOf({ path, dataType, fillValue }, TypedArray) {
  const fill = fillValue ?? 0;
  if (dataType.startsWith("float")) {
    const size = TypedArray.BYTES_PER_ELEMENT;
    if (new RegExp(`^0x[0-9a-fA-F]{${2 * size}}$`).test(fill)) {
      return new TypedArray(new BigUint64Array([BigInt(fill)]).buffer)[0];
    }
    const isNumber = ["number", "bigint"].includes(typeof fill);
    demand(isNumber || ["NaN", "Infinity", "-Infinity"].includes(fill), path, "fill_value");
    return Number(fill);
  }
  const isWhole = Number.isInteger(fill) || ["bigint", "boolean"].includes(typeof fill);
  demand(isWhole, path, "fill_value");
  const [element] = TypedArray.of(dataType.endsWith("64") ? BigInt(fill) : Number(fill));
  demand(BigInt(element) === BigInt(fill), path, "fill_value");
  return element;
}

/** zarrita accepts codecs in any order, and heeds only one transpose, so several are composed. */
function codecsOf({ path, codecs, shape }, TypedArray) {
  const unknown = codecs.find(({ name }) => !zarr.registry.has(name));
  if (unknown) fail("unknown-codec", `/${path} has the codec ${unknown.name}`); // MAN-020
  const transposes = codecs.filter(({ name }) => name === "transpose");
  const rest = codecs.slice(transposes.length);
  const bytesAt = codecs.findIndex(({ name }) => name === "bytes");
  const isBytesCodec = ({ name }) => name !== "bytes" && name !== "transpose";
  demand(bytesAt === transposes.length && rest.slice(1).every(isBytesCodec), path, "codecs");
  const { endian = TypedArray.BYTES_PER_ELEMENT === 1 && "little" } = rest[0].configuration;
  demand(endian === "little" || endian === "big", path, "endian");
  let order = sequence(shape.length);
  for (const { configuration: { order: axes } } of transposes) {
    const isPermutation = Array.isArray(axes) && order.every((axis) => axes.includes(axis));
    demand(isPermutation && axes.length === order.length, path, "the order of transpose");
    order = axes.map((axis) => order[axis]);
  }
  return order.length > 1 ? [{ name: "transpose", configuration: { order } }, ...rest] : rest;
}

/** Adds MAN-020, since zarrita does not count the elements that it decodes. */
async function decodedChunk(stored, coordinates) {
  const corrupt = () => fail("corrupt-chunk", `chunk ${coordinates.join(".")} does not decode`);
  const chunk = await stored.getChunk(coordinates).catch((error) => {
    if (error instanceof zarr.CodecPipelineError) corrupt();
    throw error;
  });
  // A typed array leaves out the bytes of a last, partial element, but its buffer has them.
  const { length, byteLength, buffer } = chunk.data;
  return length === product(stored.chunks) && byteLength === buffer.byteLength ? chunk : corrupt();
}

/** A scalar is shown to zarrita with one dimension, so that every result has the same form. */
function openWithZarrita(array, TypedArray) {
  const atLeastOne = (lengths) => (lengths.length > 0 ? lengths : [1]);
  const store = {
    async get(key) {
      const number = chunkNumber({ grid: array.grid, keyEncoding: "v2" }, ".", key.slice(1));
      const value = await array.table.find(number);
      return value ? new Uint8Array(await value.read(0, value.size)) : undefined;
    },
  };
  return new zarr.Array(store, "/", {
    shape: atLeastOne(array.shape),
    data_type: array.dataType === "bool" ? "uint8" : array.dataType,
    chunk_grid: { name: "regular", configuration: { chunk_shape: atLeastOne(array.chunkShape) } },
    chunk_key_encoding: { name: "v2" },
    codecs: codecsOf(array, TypedArray),
    fill_value: fillValueOf(array, TypedArray),
  });
}

function positionsOf(item, length) {
  if (typeof item === "number" || Array.isArray(item)) {
    return [item].flat().map((position) => {
      if (position >= -length && position < length) return position + (position < 0 ? length : 0);
      return fail("invalid-selection", `${position} is outside a length of ${length}`);
    });
  }
  const step = item.step ?? 1;
  if (step === 0) fail("invalid-selection", "a step is 0");
  const [lowest, highest] = step > 0 ? [0, length] : [-1, length - 1];
  const clamp = (at) => Math.min(Math.max(at < 0 ? at + length : at, lowest), highest);
  const start = clamp(item.start ?? (step > 0 ? 0 : Infinity));
  const stop = clamp(item.stop ?? (step > 0 ? Infinity : -Infinity));
  return sequence(Math.max(Math.ceil((stop - start) / step), 0), (index) => start + index * step);
}

/** zarrita selects no lists or negative steps, and fetches chunks that a step skips (MAN-024). */
export async function readValues(array, selection = []) {
  const TypedArray = TYPED_ARRAYS.get(array.dataType);
  if (!TypedArray) fail("unsupported-feature", `/${array.path} has the type ${array.dataType}`);
  if (selection.length > array.shape.length) fail("invalid-selection", "too many dimensions");
  const stored = openWithZarrita(array, TypedArray);
  const positions = stored.shape.map((length, axis) => positionsOf(selection[axis] ?? {}, length));
  const lengths = positions.map((list) => list.length);
  const elements = new TypedArray(product(lengths));
  const chunks = new Map();
  let filled = 0;
  for (const point of combinations(positions)) {
    const at = point.map((position, axis) => Math.floor(position / stored.chunks[axis]));
    if (!chunks.has(`${at}`)) chunks.set(`${at}`, await decodedChunk(stored, at));
    const { data, stride } = chunks.get(`${at}`);
    const step = (sum, position, axis) => sum + (position % stored.chunks[axis]) * stride[axis];
    elements[filled++] = data[point.reduce(step, 0)];
  }
  const isKept = (_, axis) => axis < array.shape.length && typeof selection[axis] !== "number";
  return { shape: lengths.filter(isKept), elements };
}
