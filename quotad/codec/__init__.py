"""The compiled protobuf codec for the hot path. `messages` is generated from proto/."""
