"""The stored runs that a table may repeat, as an export of this store does."""

from pacekeeper.storage.database import Connection


def starts(connection: Connection) -> list[tuple[str, str, str, int]]:
    """The probe, machine, commit and start, in µs since 1970, of the runs that no table gave."""
    return connection.execute(
        "SELECT probe, machine, coalesce(commit_sha, ''), epoch_us(started) FROM runs "
        'ANTI JOIN (FROM figures WHERE "key" IS NOT NULL) USING (run_id)'
    ).fetchall()
