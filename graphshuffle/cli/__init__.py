"""One module for each command: it parses, calls a public function and prints."""
