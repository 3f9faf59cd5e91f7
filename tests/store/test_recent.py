from quotad.ledger.groups import Group
from quotad.store import recent


class Journal:
    def __init__(self):
        self.groups, self.reads = [], 0
        self.append = self.groups.append

    def group_holding(self, sequence):
        self.reads += 1
        return next(group for group in self.groups if group.first <= sequence <= group.last)


def test_the_last_groups_come_from_memory_and_older_ones_from_the_journal(monkeypatch):
    monkeypatch.setattr(recent, "KEPT_BYTES", 25)
    journal = Journal()
    groups = recent.RecentGroups(journal)
    for first in range(1, 16, 3):
        groups.append(Group(first=first, last=first + 2, has_alerts=False, records=bytes(10)))
    assert [groups.group_holding(sequence).first for sequence in range(1, 16)] == sorted([1, 4, 7, 10, 13] * 3)
    assert journal.reads == 9
