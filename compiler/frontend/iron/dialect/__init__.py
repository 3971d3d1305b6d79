"""The builders of `aie.dialects.aie` and `aie.dialects.aiex`. Each call builds its op at once."""
