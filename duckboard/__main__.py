from duckboard.cli.main import main

main(prog_name="duckboard")
