from sim2wire.cli import main

main()
