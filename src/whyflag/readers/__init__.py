"""From files to polars frames, one format a file."""
