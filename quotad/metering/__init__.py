"""What a call to a provider may cost and what it did cost, from its bytes. It has no I/O and no clock."""
