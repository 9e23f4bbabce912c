from graphshuffle.cli.main import main

main()
