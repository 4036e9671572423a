"""`xarray.open_dataset(path, engine="zchunkstore")`.

xarray imports this module whenever it opens anything, so the reader is imported on first use.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import xarray
from xarray.backends import BackendEntrypoint

if TYPE_CHECKING:
    from zchunkstore.arrays.nodes import Array, Group

_ACCESS = ("storage_options", "allow", "strict", "source", "mirrors")


class ZChunkStoreBackend(BackendEntrypoint):
    description = "Open datasets of .zchunkstore manifests, and ordinary Zarr v2 and v3 stores"
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return isinstance(filename_or_obj, str | os.PathLike) and str(filename_or_obj).endswith(
            ".zchunkstore"
        )

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        drop_variables: str | Iterable[str] | None = None,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        allow: Sequence[str] | None = None,
        strict: bool = False,
        source: Any = None,
        mirrors: Mapping[str, str] | None = None,
    ) -> xarray.Dataset:
        node = _open(
            filename_or_obj,
            group,
            storage_options=storage_options,
            allow=allow,
            strict=strict,
            source=source,
            mirrors=mirrors,
        )
        return decoded_dataset(
            node,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            drop_variables=drop_variables,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )

    def open_groups_as_dict(
        self, filename_or_obj: Any, *, group: str | None = None, **options: Any
    ) -> dict[str, xarray.Dataset]:
        from zchunkstore.arrays.nodes import Group
        from zchunkstore.integrations.xarray_variables import original_name

        access = {name: options.pop(name) for name in _ACCESS if name in options}
        # As in xarray's own engines, paths are relative where a group is asked for.
        waiting = [("." if group else "/", _open(filename_or_obj, group, **access))]
        datasets = {}
        for path, node in waiting:
            datasets[path] = decoded_dataset(node, **options)
            prefix = {".": "", "/": "/"}.get(path, f"{path}/")
            members = node.items() if isinstance(node, Group) else ()
            waiting += [(prefix + original_name(n), m) for n, m in members if isinstance(m, Group)]
        return datasets

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xarray.DataTree:
        return xarray.DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **options))


def decoded_dataset(
    node: "Group | Array", *, drop_variables: str | Iterable[str] | None = None, **decoders: Any
) -> xarray.Dataset:
    """A group, lazy and CF-decoded, without indexes. It takes the options of `xarray.decode_cf`."""
    from xarray.conventions import decode_cf_variables

    from zchunkstore.integrations.xarray_variables import assemble, group_attributes, raw_variables

    return assemble(
        *decode_cf_variables(
            raw_variables(node), group_attributes(node), drop_variables=drop_variables, **decoders
        )
    )


def _open(location: Any, group: str | None, **access: Any) -> "Group | Array":
    from zchunkstore.arrays import nodes
    from zchunkstore.dataset.virtual import safe_path

    if isinstance(location, nodes.Group | nodes.Array):
        root = location
    elif hierarchy := getattr(getattr(location, "keys", None), "hierarchy", None):
        root = nodes.open_node(hierarchy, "")  # a FileChunkStore
    else:
        root = nodes.open(location, **access)
    if not (path := safe_path(group or "")):
        return root
    return nodes.open_node(root.hierarchy, f"{root.path}/{path}".lstrip("/"))
