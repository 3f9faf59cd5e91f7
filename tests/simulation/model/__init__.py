"""What the ledger should answer, worked out the slow way from the rules and the API's comments.

It shares only the API's messages with the ledger. Every total is a sum over a list, made afresh when it is needed.
"""
