"""A gRPC quota authority for LLM gateways."""
