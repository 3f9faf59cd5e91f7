"""How amounts, charges and rules read. The terminal and the console both take their words from here."""
