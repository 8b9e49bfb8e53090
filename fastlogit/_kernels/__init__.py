"""All compiled code: arrays in, caller-owned arrays out, no validation and no allocation."""
