from varweigh.cli import main

main()
