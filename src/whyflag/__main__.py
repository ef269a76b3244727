from whyflag.cli.app import main

main()
