"""A made-up host, for the test that a new host needs only its folder, its entry script and one row."""
