"""What has been read from the files of one import."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from quotad.importers.accounts.conversion import Conversion
from quotad.v1.account_transfer_pb2 import ImportAccountsRequest, Omission

MAX_SHOWN_HEADING = 30


class Intake:
    def __init__(self, conversion: Conversion | None = None) -> None:
        self.conversion = conversion or Conversion()
        self.request = ImportAccountsRequest()
        # What cannot be carried over, and the accounts that it concerns.
        self.omitted: dict[str, list[str]] = defaultdict(list)
        self._mask_numbers: dict[tuple[str, ...], int] = {}

    def stating(self, paths: tuple[str, ...]) -> int:
        """The PortableAccount.stated_rules of a row that speaks of these rules."""
        if paths not in self._mask_numbers:
            self.request.stated_rules.add(paths=paths)
            self._mask_numbers[paths] = len(self.request.stated_rules)
        return self._mask_numbers[paths]

    def omit(self, omissions: Iterable[Omission]) -> None:
        for omission in omissions:
            self.omitted[omission.what] += omission.accounts

    def omit_columns(self, whose: str, columns: set[str]) -> None:
        if columns:
            # A long heading may be a secret from a row that was taken for the header.
            names = {name if 0 < len(name) <= MAX_SHOWN_HEADING else "(others)" for name in columns}
            self.omitted[f"these columns of {whose}: {', '.join(sorted(names))}"] = []

    def place_beneath(self, parent: str) -> None:
        """The roots go beneath `parent`, and keep wallets of their own."""
        for account in self.request.accounts:
            if not account.parent and account.name != parent:
                account.parent, account.wallet = parent, True

    def digest(self) -> str:
        """The same for the same accounts, whatever the files' names, form and order."""
        lines = sorted(
            b"%b %d %d %b"
            % (each.name.encode(), each.balance_quota, each.deleted, each.rules.SerializeToString(deterministic=True))
            + b"".join(part.SerializeToString() for part in (*each.grants, *each.payments) if each.syncs_grants)
            + each.label.encode()
            for each in self.request.accounts
        )
        return hashlib.sha256(b"\n".join(lines)).hexdigest()[:24]
