"""Files for other tools, encoded in parts which different processes can make."""
