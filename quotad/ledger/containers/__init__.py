"""Hash tables, queues and arithmetic that cannot wrap. They know nothing of billing."""
