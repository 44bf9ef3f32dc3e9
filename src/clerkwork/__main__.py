from clerkwork.cli import main

main()
