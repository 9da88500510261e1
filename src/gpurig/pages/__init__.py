"""Reports as files: an HTML page, and JUnit XML."""
