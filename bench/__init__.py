"""Each interface, timed at its usual size and at ten times that: python -m bench [NAME...]"""
