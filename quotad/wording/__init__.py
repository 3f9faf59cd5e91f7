"""How amounts, charges, rules and filters read in English. The console's pages have their own words."""
