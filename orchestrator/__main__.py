"""`python -m orchestrator`."""

from orchestrator.cli.main import main

main(prog_name="orchestrator")
