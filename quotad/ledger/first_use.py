"""What the ledger asks of `quotad.admin` when a gateway names an account that does not exist yet."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from quotad.ledger.ledger import Ledger
    from quotad.ledger.state.accounts import Account

TEMPLATE_KEY = "account-template"
"""It asks only while this setting exists."""


class FirstUse(Protocol):
    def covers(self, ledger: "Ledger", name: str) -> bool:
        """Whether the account that the template would create is one that the caller may have."""

    def create(self, ledger: "Ledger", name: str) -> "Account": ...
