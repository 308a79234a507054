"""`/console`: pages rendered from the log. Whatever they change, they change through `/v1`."""
