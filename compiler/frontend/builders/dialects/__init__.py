"""One module a dialect. The `names` of its `DIALECT` are what it gives to the user."""
