"""Which queue, on which Redis, a worker's jobs go to."""
