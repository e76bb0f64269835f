"""Takes only the personal data that was asked for, and removes a deleted user from every table and file."""
