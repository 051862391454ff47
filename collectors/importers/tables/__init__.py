"""CSV, TSV and JSON Lines: each becomes a `Grid` of texts, which table.py gives a meaning."""

from pacekeeper.collectors.importers.reading import Format
from pacekeeper.collectors.importers.tables import delimited, json_lines

CSV = Format("csv", delimited.recognises, delimited.read)
FORMATS = (
    Format("json-list", json_lines.recognises_list, json_lines.read_list),
    Format("json-lines", json_lines.recognises, json_lines.read),
    CSV,
)
