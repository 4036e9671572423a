// Puts the reader behind the conformance protocol (spec/protocol.md).
import { createInterface } from "node:readline";
import { Refusal, Unsupported } from "./checks.mjs";
import { Dataset } from "./dataset.mjs";
import { stringify } from "./json.mjs";
import { arrayMetadata } from "./metadata.mjs";
import { findValue, getBytes, listKeys } from "./store.mjs";
import { readValues } from "./values.mjs";

const HELLO = {
  protocol: 1,
  name: "javascript",
  version: "1.0.0",
  profiles: ["manifest", "layout", "ranges", "dialects", "packed"],
};
const OPTIONS = ["strict", "source"];

const operations = {
  async read(dataset, { path, selection }) {
    const array = await dataset.array(path);
    const { shape, elements } = await readValues(array, selection);
    const data = Buffer.from(elements.buffer).toString("base64");
    return { values: { data_type: array.dataType, shape, data } };
  },

  async describe(dataset, { path }) {
    const node = await dataset.node(path);
    const common = { node_type: node.type, attributes: node.attributes };
    if (node.type === "group") return { ...common, children: await dataset.children(node.path) };
    const { shape, chunkShape, dataType, dimensionNames } = arrayMetadata(node);
    return {
      ...common,
      shape, chunk_shape: chunkShape, data_type: dataType, dimension_names: dimensionNames,
    };
  },

  async layout(dataset, { path }) {
    return (await dataset.array(path)).table.layout();
  },

  async get(dataset, { key, range }) {
    return { bytes: (await getBytes(dataset, key, range))?.toString("base64") ?? null };
  },

  async get_many(dataset, { items }) {
    const answers = await Promise.all(items.map((item) => operations.get(dataset, item)));
    return { bytes: answers.map(({ bytes }) => bytes) }; // RNG-014
  },

  async size(dataset, { key }) {
    return { size: (await findValue(dataset, key))?.size ?? null }; // RNG-003
  },

  async list(dataset, { prefix }) {
    const keys = [];
    for await (const key of listKeys(dataset, prefix)) keys.push(key);
    return { keys };
  },

  async list_dir(dataset, { prefix }) {
    const folder = prefix && prefix.replace(/\/?$/, "/");
    const { keys } = await operations.list(dataset, { prefix: folder });
    return { names: [...new Set(keys.map((key) => key.slice(folder.length).split("/")[0]))] };
  },
};

let opened = null;

async function perform(request) {
  const { op, dataset, handle, options = {} } = request;
  if (op === "hello") return HELLO;
  if (!Object.hasOwn(operations, op)) throw new Unsupported(`no operation ${op}`);
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new Unsupported(`no option ${unknown}`);
  if (handle === undefined || handle !== opened?.handle) {
    opened = null;
    opened = { handle, dataset: await Dataset.open(dataset, options) };
  }
  return operations[op](opened.dataset, request);
}

async function replyTo(request) {
  try {
    return { result: await perform(request) };
  } catch (error) {
    if (error instanceof Refusal) return { error: { code: error.code, message: error.message } };
    if (error instanceof Unsupported) return { unsupported: error.message };
    return { crash: String(error.stack) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  process.stdout.write(`${stringify({ id: request.id, ...(await replyTo(request)) })}\n`);
}
