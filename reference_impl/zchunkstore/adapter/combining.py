"""Operations that combine datasets, and update the result."""

from zchunkstore.core.documents import Json

PROFILES = ("combine",)


def combine(request: Json) -> Json:
    from zchunkstore import indexing

    indexing.index(request["members"], request["dataset"], concat_dim=request["dimensions"])
    return {}


def update(request: Json) -> Json:
    from zchunkstore import indexing

    indexing.update(
        request["dataset"],
        request.get("add", ()),
        remove=request.get("remove", ()),
        replace=request.get("replace", False),
    )
    return {}


OPERATIONS = {"combine": combine, "update": update}
