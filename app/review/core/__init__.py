"""The decisions, as pure functions: what work is required, what to start next, what is still valid, the verdict."""
