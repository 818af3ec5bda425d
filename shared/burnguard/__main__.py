from burnguard.commands import main

main()
