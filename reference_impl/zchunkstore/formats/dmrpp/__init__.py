"""DMR++: OPeNDAP's XML description of an HDF5 or HDF4 file, with the place of each chunk."""

from zchunkstore.core.errors import LimitExceededError, MalformedSourceError, UnreferenceableError
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES, MAX_NESTING
from zchunkstore.dataset.virtual import VirtualDataset, safe_name
from zchunkstore.formats.dmrpp.data_files import DataFiles
from zchunkstore.formats.dmrpp.document import (
    VARIABLES,
    Element,
    attributes,
    children,
    extension,
    kind,
)
from zchunkstore.formats.dmrpp.variables import Variable
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.xml import parse_xml


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    if file.size > MAX_DOCUMENT_BYTES:
        raise LimitExceededError("a DMR++ document may have 256 MiB at most")
    root = parse_xml(file.read(0, file.size))
    if kind(root) != "Dataset":
        raise MalformedSourceError("it is XML, but not a DMR++ document")
    files = DataFiles(file, extension(root, "href") or "", root.get("name", ""))
    groups = _groups(root, "", 0)
    declared = {
        f"{path}/{member.get('name')}": member
        for path, group in groups
        for member in group
        if kind(member) in ("Dimension", "Enumeration")
    }
    dataset = VirtualDataset()
    for path, group in groups:
        dataset.add_group(path, attributes(group))
        for member in group:
            name = f"{path}/{safe_name(member.get('name', ''))}"
            if kind(member) not in VARIABLES or options.excludes(name):
                continue
            try:
                variable = Variable(member, path, declared)
                if not variable.is_only_a_dimension:
                    dataset.add_array(name, variable.array(files, options.chunk_bytes))
            except UnreferenceableError as error:
                dataset.skip(name, str(error))
    return dataset


def _groups(group: Element, path: str, depth: int) -> list[tuple[str, Element]]:
    if depth > MAX_NESTING:
        raise LimitExceededError(f"groups may nest {MAX_NESTING} deep at most")
    found = [(path, group)]
    for member in children(group, "Group"):
        found += _groups(member, f"{path}/{member.attrib['name']}", depth + 1)
    return found
