// Finds a dataset's nodes, and the chunk table of each array.
import { fail, isObject, Unsupported } from "./checks.mjs";
import { unfoldSingleDocument, unversionedTable } from "./dialects.mjs";
import { parseDocument } from "./json.mjs";
import { ordinaryTable } from "./layout.mjs";
import { versionedTable } from "./manifest.mjs";
import { arrayMetadata, checkNode, demand } from "./metadata.mjs";
import { below, joinPath, listFolder, readFile } from "./storage.mjs";

const METADATA = { bareWords: true };
const MANIFEST = { uniqueNames: true };
const METADATA_AND_MANIFESTS = { ...METADATA, ...MANIFEST };

async function readDocument(url, syntax) {
  const bytes = await readFile(url);
  return bytes ? parseDocument(bytes, url, syntax) : undefined;
}

/** DIA-011. A file that neither is JSON nor is named like it is no dataset, not a broken one. */
function readSingleDocument(url) {
  return readDocument(url, METADATA_AND_MANIFESTS).catch((error) => {
    if (error.code !== "invalid-json" || /\.(json|zchunkstore)$/.test(url.pathname)) throw error;
  });
}

const byCodePoint = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

export function splitPath(path) {
  const names = path.split("/").filter(Boolean);
  if (names.includes(".") || names.includes("..")) fail("invalid-name", `${path} has . or ..`);
  return names; // MAN-029
}

export class Dataset {
  /** Documents by key, from consolidated metadata or a single document. */
  copies = new Map();
  /** Whether the copies are the only metadata that counts (MAN-030, DIA-011). */
  onlyCopies = false;
  /** Whether a copy comes before the file of the same key (DIA-009). */
  copiesFirst = false;
  isSingleDocument = false;
  #arrays = new Map();

  constructor(url, { strict = false, source }) {
    Object.assign(this, { url, strict, source: source && new URL(source) });
  }

  static async open(location, options = {}) {
    const dataset = new Dataset(new URL(location), options);
    await dataset.#findMetadata();
    await dataset.node("");
    return dataset;
  }

  async #findMetadata() {
    const root = await readDocument(below(this.url, "zarr.json"), METADATA);
    this.format = root ? 3 : 2;
    if (root) {
      const nodes = root.consolidated_metadata?.metadata;
      demand(root.consolidated_metadata == null || isObject(nodes), "", "consolidated_metadata");
      for (const [path, document] of [["", root], ...Object.entries(nodes ?? {})]) {
        this.copies.set(joinPath(path, "zarr.json"), document);
      }
      this.onlyCopies = Boolean(root.zchunkstore && nodes);
      return;
    }
    const consolidated = await readDocument(below(this.url, ".zmetadata"), METADATA_AND_MANIFESTS);
    if (consolidated) {
      demand(isObject(consolidated.metadata), "", ".zmetadata");
      this.copies = new Map(Object.entries(consolidated.metadata));
      this.copiesFirst = [...this.copies.keys()].some((key) => /(^|\/)\.zchunkstore$/.test(key));
    } else if (!(await this.findNode(""))) {
      const members = await readSingleDocument(this.url);
      if (!members) return;
      this.copies = unfoldSingleDocument(members, this.url);
      this.format = this.copies.has("zarr.json") ? 3 : 2;
      this.onlyCopies = this.isSingleDocument = true;
    }
  }

  /** A metadata document. As a rule a file comes before a copy, which may be stale (MAN-031). */
  async document(key) {
    const copy = this.copies.get(key);
    if (this.onlyCopies || (this.copiesFirst && copy)) return copy;
    return (await readDocument(below(this.url, key), METADATA)) ?? copy;
  }

  /** The node at a path, not yet checked, or null. */
  async findNode(path) {
    const { format } = this;
    for (const name of format === 3 ? ["zarr.json"] : [".zarray", ".zgroup"]) {
      const key = joinPath(path, name);
      const document = await this.document(key);
      if (document === undefined) continue;
      const type = { ".zarray": "array", ".zgroup": "group" }[name] ?? document?.node_type;
      return { path, key, format, document, type };
    }
    return null;
  }

  async node(rawPath) {
    const path = splitPath(rawPath).join("/");
    const node = await this.findNode(path);
    if (!node) fail("node-not-found", `${this.url} has no group or array at /${path}`);
    const attributes = this.format === 3
      ? node.document?.attributes
      : await this.document(joinPath(path, ".zattrs"));
    node.attributes = attributes === undefined ? {} : attributes;
    checkNode(node);
    return node;
  }

  async children(path) {
    const listed = this.onlyCopies ? [] : await listFolder(below(this.url, path));
    if (!listed && ![...this.copies.keys()].some((key) => key.includes("/"))) {
      throw new Unsupported("listing a group over HTTP takes consolidated metadata");
    }
    const prefix = path && `${path}/`;
    const copied = [...this.copies.keys()]
      .filter((key) => key.startsWith(prefix))
      .map((key) => key.slice(prefix.length).split("/")[0]);
    const children = [];
    for (const name of new Set([...(listed ?? []), ...copied])) {
      if (name && (await this.findNode(prefix + name))) children.push(name);
    }
    return children.sort(byCodePoint);
  }

  /** An array's metadata, with its chunk `table`. */
  async array(path) {
    if (!this.#arrays.has(path)) {
      const node = await this.node(path);
      if (node.type !== "array") fail("node-not-found", `/${path} is a group, not an array`);
      const array = arrayMetadata(node);
      if (this.strict && !array.separator) {
        fail("layout-undeclared", `/${path} does not declare its layout`); // LAY-010
      }
      this.#arrays.set(path, { ...array, table: await this.#table(array) });
    }
    return this.#arrays.get(path);
  }

  async #table(array) {
    const folder = below(this.url, array.path);
    const key = joinPath(array.path, ".zchunkstore");
    const url = this.isSingleDocument ? this.url : below(this.url, key);
    let manifest = this.copies.has(key)
      ? this.copies.get(key) ?? {} // DIA-008, DIA-009, DIA-012
      : await readDocument(url, MANIFEST);
    if (manifest === undefined) {
      if (array.guard) fail("manifest-missing", `${url} does not exist`); // MAN-026
      return ordinaryTable(array, folder); // MAN-027
    }
    if (!isObject(manifest)) fail("invalid-manifest", `${key} is not an object`);
    const revision = array.guard?.revision;
    if (revision && manifest.revision !== revision) { // MAN-032
      manifest = await readDocument(below(this.url, `${key}.${revision}`), MANIFEST);
      if (!manifest) fail("dataset-changed", `${url} is no longer at revision ${revision}`);
    }
    if ("zchunkstore" in manifest) return versionedTable(manifest, url, array, this.source);
    if (array.guard) fail("invalid-manifest", `${url} is not versioned`); // MAN-026
    const fallbacks = { source: this.source, sidecarSource: this.#sidecarSource() };
    return unversionedTable(manifest, url, array, folder, fallbacks);
  }

  /** DIA-014. */
  #sidecarSource() {
    const file = /([^/]+)\.zchunkstore$/.exec(this.url.pathname)?.[1];
    return this.isSingleDocument && file ? new URL(`./${file}`, this.url) : undefined;
  }
}
