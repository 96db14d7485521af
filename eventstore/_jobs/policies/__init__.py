"""How a worker says it may run, one policy a file. A policy only names gates: Redis enforces them."""
