"""The records of the ops, which `records.py` describes. The functions of a record stand above its module's table."""
