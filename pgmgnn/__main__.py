from pgmgnn.cli import main

main()
