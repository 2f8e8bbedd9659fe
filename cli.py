"""The `featurebank` command, for a checkout: `python cli.py extract --backbone vit_b_32`."""

from featurebank.commands import main

if __name__ == "__main__":
    main()
