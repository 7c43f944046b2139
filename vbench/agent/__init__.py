"""The program that runs on hosts and in guests: standard library only, Python 3.6 and later."""
