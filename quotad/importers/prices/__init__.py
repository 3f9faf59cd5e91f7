"""One module for each form of price file. Each fills in a Draft."""
