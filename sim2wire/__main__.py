"""Run the command line as `python -m sim2wire`."""

from sim2wire.cli import main

main()
