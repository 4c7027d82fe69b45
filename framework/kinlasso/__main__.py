"""`python -m kinlasso` is the command line."""

from kinlasso._cli import main

if __name__ == "__main__":
    main()
