"""The matching itself. Pure: arrays and incoming messages in, arrays and outgoing messages out."""
