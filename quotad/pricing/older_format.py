"""A price book for a sidecar that reads only format 1."""

import functools

from quotad.currency import DOLLARS
from quotad.pricing import schema
from quotad.pricing.patterns import first_match


@functools.lru_cache(maxsize=1)
def in_format_1(document: bytes) -> bytes:
    """Leaves out each model that needs a later format, and whatever else would answer to its names.

    So the sidecar prices a model exactly as the authority does, or not at all.
    """
    if schema.decode_outline(document).format == 1:
        return document
    table = schema.decode_table(document)
    models = table.models if table.currency == DOLLARS else {}
    gone = {name for name, model in models.items() if schema.format_of_model(models.get(model.alias, model)) > 1}
    newly_gone = set(gone)
    while newly_gone:
        patterns = [name for name in models if "*" in name and name not in gone]
        wider = {pattern for pattern in patterns if any(first_match([pattern.encode()], name) for name in newly_gone)}
        newly_gone = wider | {name for name, model in models.items() if model.alias in wider} - gone
        gone |= newly_gone
    kept = {name: model for name, model in models.items() if name not in gone}
    return schema.encode(
        schema.Table(groups=table.groups, group_for_group=table.group_for_group, tools=table.tools, models=kept)
    )
