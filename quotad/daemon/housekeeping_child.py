"""The housekeeping child. See housekeeper.py."""

import logging
import os
import sys
from pathlib import Path

import msgspec

from quotad.backup.link import ChildOrders
from quotad.log_formats import start_logging
from quotad.priority import use_spare_cpu_only


def main() -> int:
    daemon = os.getppid()
    use_spare_cpu_only()
    told = msgspec.json.decode(sys.stdin.buffer.read(), type=ChildOrders)
    os.umask(0o077)
    start_logging(told.log_format, "housekeeping")
    from quotad.backup.housekeeping import keep_house
    from quotad.store.directory import DataDirectory
    from quotad.store.errors import StoreError

    try:
        for _ in keep_house(DataDirectory(Path(os.fsdecode(told.data)), told.store_url), told.orders):
            if os.getppid() != daemon:
                break
    except (StoreError, OSError) as error:
        logging.getLogger("quotad").error("housekeeping failed, and will be tried again: %s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
