"""The largest inputs that herdsim takes. Each is far above real use, and past it the refusal is `limit`."""

MAX_FILE_BYTES = 64 << 20
MAX_NESTING = 100
MAX_BLOCKS = 500
MAX_BUFFER_BYTES = 8 << 30
MAX_EVENTS = 50_000_000
MAX_OPEN_EVENTS = 5_000_000
MAX_TRIPS = 50_000_000_000
MAX_CYCLES = 10**15
