"""Training logs. text.py reads a log, and patterns.py lists the lines that it knows."""

from pacekeeper.collectors.importers.logs import text, trainer
from pacekeeper.collectors.importers.reading import Format

FORMATS = (
    Format("hf-trainer", trainer.recognises, trainer.read, trainer.read_together),
    Format("log", text.recognises_start, text.read, takes_pattern=True, shares_a_file=True),
    Format("log", text.recognises_whole, text.read, last_resort=True, shares_a_file=True),
)
