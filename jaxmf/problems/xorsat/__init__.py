"""Linear equations modulo 2: a user's system, and random K-XORSAT."""
