"""Starts and cancels rounds, and reads the rules that they run under."""
