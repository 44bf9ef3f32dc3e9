"""Email: IMAP in, and SMTP out."""
