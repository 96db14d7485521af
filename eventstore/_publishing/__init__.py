"""From an event or a call to planned jobs. It does no I/O of its own."""
