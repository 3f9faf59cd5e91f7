# Envoy in front of OpenAI, Anthropic and Gemini, billed by `quotad envoy`. It reads the providers' keys from
# OPENAI_API_KEY, ANTHROPIC_API_KEY and GEMINI_API_KEY. For vLLM or a gateway, keep one route and point its cluster there.
static_resources:
  listeners:
    - name: customers
      # Put TLS on it, or in front of it, before you listen beyond loopback.
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      per_connection_buffer_limit_bytes: 33554432 # The largest request.
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: llm
                stream_idle_timeout: 900s # A model may think for that long before its first byte.
                request_headers_timeout: 30s
                # So that Envoy drops the x-envoy-* headers that ask for retries or an early timeout.
                use_remote_address: true
                skip_xff_append: true
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service: {envoy_grpc: {cluster_name: quotad}}
                      failure_mode_allow: false # true only with `quotad envoy --observe`.
                      message_timeout: 30s # Longer than the adapter waits for quotad.
                      processing_mode:
                        request_header_mode: SEND
                        request_body_mode: BUFFERED
                        response_header_mode: SEND
                        response_body_mode: STREAMED
                      response_attributes: [xds.cluster_name] # A receipt's channel.
                      metadata_options:
                        forwarding_namespaces: {untyped: [envoy.filters.http.jwt_authn]}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true
                route_config:
                  virtual_hosts:
                    # No route has a timeout, which would cut streams, or retries, which quotad would not see.
                    - name: providers
                      domains: ["*"]
                      routes:
                        - match: {prefix: /, headers: [{name: anthropic-version, present_match: true}]}
                          route: {cluster: anthropic, timeout: 0s, auto_host_rewrite: true}
                          request_headers_to_add:
                            - header: {key: x-api-key, value: "%ENVIRONMENT(ANTHROPIC_API_KEY)%"}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        - match: {safe_regex: {regex: "/v1beta/models.*|/v1/models/.*:.*Contents?"}}
                          route: &to_gemini {cluster: gemini, timeout: 0s, auto_host_rewrite: true}
                          request_headers_to_add: &gemini_key
                            - header: {key: x-goog-api-key, value: "%ENVIRONMENT(GEMINI_API_KEY)%"}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        - match: {prefix: /, headers: [{name: x-goog-api-client, present_match: true}]}
                          route: *to_gemini
                          request_headers_to_add: *gemini_key
                        - match: {prefix: /}
                          route: {cluster: openai, timeout: 0s, auto_host_rewrite: true}
                          request_headers_to_add:
                            - header: {key: authorization, value: "Bearer %ENVIRONMENT(OPENAI_API_KEY)%"}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD

  clusters:
    - name: quotad
      load_assignment:
        cluster_name: quotad
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 50061}}}}]}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      # The default refuses the 1,025th open request.
      circuit_breakers: &no_breaker
        thresholds: [{max_connections: 100000, max_pending_requests: 100000, max_requests: 100000}]

    - name: openai
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: openai
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: api.openai.com, port_value: 443}}}}]}]
      circuit_breakers: *no_breaker
      transport_socket: &tls
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          auto_host_sni: true
          auto_sni_san_validation: true
          common_tls_context: {validation_context: {trusted_ca: {filename: /etc/ssl/certs/ca-certificates.crt}}}

    - name: anthropic
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: anthropic
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: api.anthropic.com, port_value: 443}}}}]}]
      circuit_breakers: *no_breaker
      transport_socket: *tls

    - name: gemini
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: gemini
        endpoints:
          - lb_endpoints: [{endpoint: {address: {socket_address: {address: generativelanguage.googleapis.com, port_value: 443}}}}]
      circuit_breakers: *no_breaker
      transport_socket: *tls
