"""Large cuts, and low-energy states of spin glasses."""
