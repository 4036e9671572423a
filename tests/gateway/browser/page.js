import * as zarr from "zarrita";

const url = new URLSearchParams(location.search).get("dataset");
let report;
try {
  const array = await zarr.open(zarr.root(new zarr.FetchStore(url)).resolve("v"), { kind: "array" });
  report = { values: Array.from((await zarr.get(array)).data) };
} catch (error) {
  report = { error: String(error) };
}
await fetch("/report", { method: "POST", body: JSON.stringify(report) });
