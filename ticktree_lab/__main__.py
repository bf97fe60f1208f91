"""`python -m ticktree_lab` is the `ticktree` command."""

from ticktree_lab.cli.main import main

if __name__ == "__main__":
    main()
