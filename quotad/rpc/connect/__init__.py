"""QuotaService and AdminService by the Connect protocol: a POST of JSON or protobuf."""
