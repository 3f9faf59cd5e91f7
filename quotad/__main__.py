from quotad.cli import main

main(prog_name="quotad")
