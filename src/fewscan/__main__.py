from fewscan.cli import main

main()
