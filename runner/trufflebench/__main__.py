from trufflebench.cli.app import main

main()
