"""`python cli.py ...` in a checkout is the same as the installed `planrl ...`."""

from planrl.commands import main

if __name__ == "__main__":
    main()
