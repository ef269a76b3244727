"""ADMNC and EADMNC: odd rows, and the reasons for them."""
