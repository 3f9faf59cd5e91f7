"""Accounts' labels, for listings whose answers have only names."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from quotad.paging import MAX_PAGE_SIZE
from quotad.wording.accounts import labelled

if TYPE_CHECKING:
    from quotad.v1.admin_pb2_grpc import AdminServiceStub


class Labels:
    def __init__(self, admin: "AdminServiceStub") -> None:
        self._admin = admin
        self._known: dict[str, str] = {}

    def fetch(self, names: Iterable[str]) -> None:
        """Asks for many at once, so that `named` need not for each."""
        from quotad.v1.admin_pb2 import GetLabelsRequest

        wanted = sorted({name for name in names if name not in self._known})
        self._known.update(dict.fromkeys(wanted, ""))
        for start in range(0, len(wanted), MAX_PAGE_SIZE):
            request = GetLabelsRequest(accounts=wanted[start : start + MAX_PAGE_SIZE])
            self._known.update(self._admin.GetLabels(request).labels)

    def all_named(self, names: Sequence[str]) -> list[str]:
        self.fetch(names)
        return [labelled(name, self._known[name]) for name in names]

    def named(self, name: str) -> str:
        self.fetch([name])
        return labelled(name, self._known[name])
