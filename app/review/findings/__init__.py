"""Records new findings, and keeps them on their code from one push to the next."""
