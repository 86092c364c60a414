"""How far `clear` and `blocked` can be trusted."""
