"""What every web app here shares: checks on requests, sign-in, pages and replies."""
