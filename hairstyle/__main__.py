from hairstyle.cli import main

main(prog_name="hairstyle")
