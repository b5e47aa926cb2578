"""Gold filters by name. To add one, write its module and list it here."""

from curation.filters import none, rescue, scored, strict
from curation.filters.base import Filter

FILTERS: dict[str, Filter] = {"scored": scored, "strict": strict, "rescue": rescue, "none": none}
