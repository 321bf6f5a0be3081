from rexgot.cli.app import main

main()
