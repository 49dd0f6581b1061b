from trufflebench.cli.main import main

main()
