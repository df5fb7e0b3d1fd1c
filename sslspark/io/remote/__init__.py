"""Tables that only Spark can reach, with its own credentials: URLs and catalogs."""
