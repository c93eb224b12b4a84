"""`python -m calibray` is the `calibray` command."""

from calibray.cli.main import main

if __name__ == "__main__":
    main()
