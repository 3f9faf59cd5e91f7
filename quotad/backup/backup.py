"""Backups: one file with the journal, the checkpoint and the gateway token. Each is audited when made and restored."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from quotad.audit.audit import Auditor, Report, Watch, blocks_to_end, unwatched
from quotad.ledger.records.block import Block
from quotad.ledger.records.snapshot_read import load
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.bundles import Bundle, Header, reading_bundle, write_bundle
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import Horizon, JournalReader
from quotad.store.position import PositionWriter
from quotad.store.readers import open_reader
from quotad.store.snapshots import Anchor, read_anchor, reading_snapshot, write_snapshot
from quotad.store.sqlite import SqliteReader, create_journal
from quotad.store.store import FORMAT, anchor_of, check_directory, load_checked, lock_directory, price_records

KEEP_FREE_BYTES = 256 << 20  # On the daemon's own disk.
UNFINISHED = b"an unfinished restore: empty this directory, and restore again\n"


def back_up(directory: DataDirectory, target: Path, watch: Watch = unwatched) -> Report:
    """Covers the records that exist when it starts. It only reads the directory, and in short reads."""
    check_directory(directory)
    if os.path.lexists(target):
        raise StoreError(f"{target} already exists")
    with (
        files.naming(target),
        files.locked(directory.path, exclusive=False),
        contextlib.closing(open_reader(directory)) as journal,
        files.partial_beside(target) as partial,
    ):
        _write(directory, journal, partial, watch)
        with reading_bundle(partial, "backup") as backup:
            auditor = Auditor(journal, _checkpoint_in(backup))
            report = _audit(auditor, backup.blocks(), journal.last, watch)
        files.publish(partial, target)
    return report


def restore(source: Path, directory: DataDirectory, watch: Watch = unwatched) -> Report:
    """Until the last step, the lock file says that the restore is unfinished, so no daemon starts on half of one."""
    with files.naming(directory.path), reading_bundle(source, "backup") as backup:
        if directory.path.exists() and _contents(directory):
            raise StoreError(f"{directory.path} is not empty. Restore into a new or empty directory")
        lock = lock_directory(directory, UNFINISHED)
        try:
            report = _unpack(backup, directory, watch)
            files.write_whole(directory.lock, FORMAT)
        except BaseException:
            for path in sorted(_contents(directory), key=lambda path: path == directory.lock):
                path.unlink()
            raise
        finally:
            os.close(lock)
    return report


def _write(directory: DataDirectory, journal: JournalReader, path: Path, watch: Watch) -> None:
    anchor = read_anchor(directory.checkpoint)
    token = directory.token_file.read_bytes() if directory.token_file.exists() else None
    header = Header(anchor.sequence, journal.horizon_at(anchor.sequence).last_alert, anchor.checksum, token)
    blocks = itertools.chain(
        spared_blocks(journal, load_checked(directory.checkpoint, journal)),
        watch(blocks_to_end(journal, anchor.sequence), journal.last - anchor.sequence),
    )
    same_disk = path.parent.stat().st_dev == directory.path.stat().st_dev
    write_bundle(path, "backup", header, _chunks(directory.checkpoint), blocks, KEEP_FREE_BYTES if same_disk else 0)


def _chunks(checkpoint: Path) -> Iterator[bytes]:
    if checkpoint.exists():
        with reading_snapshot(checkpoint) as (_, chunks):
            yield from chunks


def spared_blocks(journal: JournalReader, checkpoint: State) -> Iterator[Block]:
    """What the journal keeps of the archived records: each price book, and the checkpoint's anchor."""
    reached = 0
    for sequence in sorted([*price_records(checkpoint).values(), checkpoint.sequence]):
        if sequence > reached:
            block = journal.block_holding(sequence)
            reached = block.last
            yield block


def _checkpoint_in(backup: Bundle) -> State:
    return load(backup.chunks()) if backup.header.after else State()


def _audit(auditor: Auditor, blocks: Iterable[Block], last: int, watch: Watch) -> Report:
    start = auditor.state.sequence
    for block in watch((block for block in blocks if block.last > start), last - start):
        auditor.add(block)
    return auditor.finish()


def _unpack(backup: Bundle, directory: DataDirectory, watch: Watch) -> Report:
    header = backup.header
    if header.after:
        anchor = Anchor(header.after, header.checkpoint_checksum)
        write_snapshot(files.create(directory.checkpoint), _checkpoint_in(backup), anchor)
    create_journal(directory.journal, backup.blocks(), Horizon(header.after, header.last_archived_alert))
    if header.gateway_token is not None:
        files.write_whole(directory.token_file, header.gateway_token)
    with contextlib.closing(SqliteReader(directory.journal)) as journal:
        PositionWriter(journal.position_path, journal.last).close()
        auditor = Auditor(journal, load_checked(directory.checkpoint, journal))
        report = _audit(auditor, journal.blocks(header.after), journal.last, watch)
        if journal.last:
            write_snapshot(
                files.create(directory.snapshot), auditor.state, anchor_of(journal.block_holding(journal.last))
            )
    return report


def _contents(directory: DataDirectory) -> list[Path]:
    return [path for path in directory.path.iterdir() if path.name != "lost+found"]
