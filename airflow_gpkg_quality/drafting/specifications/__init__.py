"""Turn a specification in another format into a contract."""
