"""Keeps a journal's last groups in memory, for a reader that follows close behind the writer."""

from bisect import bisect_left
from collections import deque
from operator import attrgetter

from quotad.ledger.groups import Group
from quotad.store.journal import Journal

KEPT_BYTES = 8 << 20
KEPT_GROUPS = 4096


class RecentGroups:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._groups: deque[Group] = deque()
        self._bytes = 0

    def append(self, group: Group) -> None:
        self._journal.append(group)
        self._groups.append(group)
        self._bytes += len(group.records)
        while self._bytes > KEPT_BYTES or len(self._groups) > KEPT_GROUPS:
            self._bytes -= len(self._groups.popleft().records)

    def group_holding(self, sequence: int) -> Group:
        if self._groups and self._groups[0].first <= sequence <= self._groups[-1].last:
            return self._groups[bisect_left(self._groups, sequence, key=attrgetter("last"))]
        return self._journal.group_holding(sequence)
