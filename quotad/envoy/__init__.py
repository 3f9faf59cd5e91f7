"""`quotad envoy`: Envoy's external processor, which holds, caps and bills each request that passes."""
