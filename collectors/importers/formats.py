"""Every format that `import` reads, in the order in which they are tried.

Each of the packages tools, logs and tables lists its own as `FORMATS`, a tuple of `Format` and
`FolderFormat` (reading.py), in its `__init__`. The most exact signatures come first.
"""

from pacekeeper.collectors.importers import logs, tables, tools
from pacekeeper.collectors.importers.reading import FolderFormat, Format

FORMATS: tuple[Format | FolderFormat, ...] = (*tools.FORMATS, *logs.FORMATS, *tables.FORMATS)
