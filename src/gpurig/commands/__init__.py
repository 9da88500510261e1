"""What each command does, apart from reading arguments and showing results."""
