/* The functions of libnghttp2 that quotad calls, as F(result, name, parameters). tests/wire/test_binding.py checks them. */
#ifndef QUOTAD_NGHTTP2_FUNCTIONS_H
#define QUOTAD_NGHTTP2_FUNCTIONS_H

#define QUOTAD_NGHTTP2_CALLBACK(F, name, ...) \
    F(void, nghttp2_session_callbacks_set_##name, (nghttp2_session_callbacks *, int (*)(nghttp2_session *, __VA_ARGS__, void *)))

#define QUOTAD_NGHTTP2_REQUIRED(F) \
    F(const char *, nghttp2_strerror, (int)) \
    F(const char *, nghttp2_http2_strerror, (uint32_t)) \
    F(int, nghttp2_session_callbacks_new, (nghttp2_session_callbacks **)) \
    F(void, nghttp2_session_callbacks_del, (nghttp2_session_callbacks *)) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_begin_headers_callback, const nghttp2_frame *) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_header_callback, const nghttp2_frame *, const uint8_t *, size_t, const uint8_t *, size_t, uint8_t) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_header_callback2, const nghttp2_frame *, nghttp2_rcbuf *, nghttp2_rcbuf *, uint8_t) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_data_chunk_recv_callback, uint8_t, int32_t, const uint8_t *, size_t) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_frame_recv_callback, const nghttp2_frame *) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_frame_send_callback, const nghttp2_frame *) \
    QUOTAD_NGHTTP2_CALLBACK(F, on_stream_close_callback, int32_t, uint32_t) \
    F(int, nghttp2_option_new, (nghttp2_option **)) \
    F(void, nghttp2_option_del, (nghttp2_option *)) \
    F(void, nghttp2_option_set_no_closed_streams, (nghttp2_option *, int)) \
    F(void, nghttp2_option_set_no_http_messaging, (nghttp2_option *, int)) \
    F(void, nghttp2_rcbuf_incref, (nghttp2_rcbuf *)) \
    F(void, nghttp2_rcbuf_decref, (nghttp2_rcbuf *)) \
    F(nghttp2_vec, nghttp2_rcbuf_get_buf, (nghttp2_rcbuf *)) \
    F(int, nghttp2_session_client_new3, (nghttp2_session **, const nghttp2_session_callbacks *, void *, const nghttp2_option *, nghttp2_mem *)) \
    F(int, nghttp2_session_server_new3, (nghttp2_session **, const nghttp2_session_callbacks *, void *, const nghttp2_option *, nghttp2_mem *)) \
    F(void, nghttp2_session_del, (nghttp2_session *)) \
    F(ssize_t, nghttp2_session_mem_recv, (nghttp2_session *, const uint8_t *, size_t)) \
    F(ssize_t, nghttp2_session_mem_send, (nghttp2_session *, const uint8_t **)) \
    F(int, nghttp2_session_want_read, (nghttp2_session *)) \
    F(int, nghttp2_session_want_write, (nghttp2_session *)) \
    F(int, nghttp2_session_resume_data, (nghttp2_session *, int32_t)) \
    F(void *, nghttp2_session_get_stream_user_data, (nghttp2_session *, int32_t)) \
    F(int, nghttp2_session_set_stream_user_data, (nghttp2_session *, int32_t, void *)) \
    F(int, nghttp2_session_set_local_window_size, (nghttp2_session *, uint8_t, int32_t, int32_t)) \
    F(int32_t, nghttp2_session_get_last_proc_stream_id, (nghttp2_session *)) \
    F(int32_t, nghttp2_submit_request, (nghttp2_session *, const nghttp2_priority_spec *, const nghttp2_nv *, size_t, const nghttp2_data_provider *, void *)) \
    F(int, nghttp2_submit_response, (nghttp2_session *, int32_t, const nghttp2_nv *, size_t, const nghttp2_data_provider *)) \
    F(int, nghttp2_submit_trailer, (nghttp2_session *, int32_t, const nghttp2_nv *, size_t)) \
    F(int, nghttp2_submit_rst_stream, (nghttp2_session *, uint8_t, int32_t, uint32_t)) \
    F(int, nghttp2_submit_settings, (nghttp2_session *, uint8_t, const nghttp2_settings_entry *, size_t)) \
    F(int, nghttp2_submit_ping, (nghttp2_session *, uint8_t, const uint8_t *)) \
    F(int, nghttp2_submit_shutdown_notice, (nghttp2_session *)) \
    F(int, nghttp2_submit_goaway, (nghttp2_session *, uint8_t, int32_t, uint32_t, const uint8_t *, size_t))

/* NULL where the library is too old. Distributions backport fixes, so the version number does not tell. */
#define QUOTAD_NGHTTP2_OPTIONAL(F) \
    F(void, nghttp2_option_set_stream_reset_rate_limit, (nghttp2_option *, uint64_t, uint64_t)) \
    F(void, nghttp2_option_set_glitch_rate_limit, (nghttp2_option *, uint64_t, uint64_t))

#endif
