"""`quotad account`: accounts, their money and their limits."""

import click

from quotad.cli.account import listing, money, rules, show, template, transfer


@click.group()
def account() -> None:
    """Create, fund, limit and inspect accounts.

    An AMOUNT is quota points, or money: 5usd, '$5', 9cny. Apart from --data and --json, a flag's variable names its
    command: QUOTAD_ACCOUNT_DEBIT_REASON.
    """


for _module in (listing, money, rules, show, template, transfer):
    for _command in _module.COMMANDS:
        account.add_command(_command)
