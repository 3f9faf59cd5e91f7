from random import Random

from quotad.ledger.state.directory import fold


def test_the_scan_agrees_with_a_plain_search(desk):
    random = Random(0)

    def text(longest):
        return "".join(random.choices("aAbB@`-Üü", k=random.randint(1, longest)))

    texts = {f"{text(30)}{number}": text(30) for number in range(200)}
    for name, label in texts.items():
        desk.create(name, label=label)
    for wanted in (fold(text(7)) for _ in range(300)):
        found = desk.ledger.state.directory.scan(2, 1000, 0, False, wanted, True)
        expected = [name for name, label in texts.items() if wanted in fold(name) or wanted in fold(label)]
        assert [account.name.decode() for account in found] == expected
