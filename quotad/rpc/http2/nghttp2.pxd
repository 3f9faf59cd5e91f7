# libnghttp2, under its own names: see https://nghttp2.org/documentation/apiref.html.
# Every module that calls it must run `load_nghttp2()` when it is imported.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from quotad.codec.memory cimport Text, literal, text_at


cdef extern from "nghttp2_loader.h":
    enum:
        NGHTTP2_DATA
        NGHTTP2_HEADERS
        NGHTTP2_SETTINGS
        NGHTTP2_PING
        NGHTTP2_GOAWAY

        NGHTTP2_FLAG_NONE
        NGHTTP2_FLAG_END_STREAM
        NGHTTP2_FLAG_ACK

        NGHTTP2_NV_FLAG_NO_INDEX
        NGHTTP2_NV_FLAG_NO_COPY_NAME
        NGHTTP2_NV_FLAG_NO_COPY_VALUE

        NGHTTP2_DATA_FLAG_EOF
        NGHTTP2_DATA_FLAG_NO_END_STREAM

        NGHTTP2_SETTINGS_ENABLE_PUSH
        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS
        NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE
        NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE
        NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES

        NGHTTP2_NO_ERROR
        NGHTTP2_REFUSED_STREAM
        NGHTTP2_CANCEL

        NGHTTP2_ERR_DEFERRED
        NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE

    ctypedef struct nghttp2_session
    ctypedef struct nghttp2_session_callbacks
    ctypedef struct nghttp2_option
    ctypedef struct nghttp2_rcbuf
    ctypedef struct nghttp2_priority_spec
    ctypedef union nghttp2_frame

    ctypedef struct nghttp2_frame_hd:
        size_t length
        int32_t stream_id
        uint8_t type
        uint8_t flags

    ctypedef struct nghttp2_nv:
        uint8_t* name
        uint8_t* value
        size_t namelen
        size_t valuelen
        uint8_t flags

    ctypedef struct nghttp2_vec:
        uint8_t* base
        size_t len

    ctypedef struct nghttp2_settings_entry:
        int32_t settings_id
        uint32_t value

    ctypedef union nghttp2_data_source:
        void* ptr

    # A callback's last parameter is the session's user data. One declared `except -902` (CALLBACK_FAILURE)
    # makes mem_recv or mem_send raise its exception.
    ctypedef ssize_t (*read_callback)(
        nghttp2_session*, int32_t stream_id, uint8_t* target, size_t room, uint32_t* flags, nghttp2_data_source*, void*
    ) except -902
    ctypedef int (*frame_callback)(nghttp2_session*, const nghttp2_frame*, void*) except -902
    ctypedef int (*header_callback)(
        nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t, const uint8_t* text, size_t, uint8_t, void*
    ) except -902
    ctypedef int (*header_callback2)(
        nghttp2_session*, const nghttp2_frame*, nghttp2_rcbuf* name, nghttp2_rcbuf* value, uint8_t flags, void*
    ) except -902
    ctypedef int (*chunk_callback)(
        nghttp2_session*, uint8_t flags, int32_t stream_id, const uint8_t* data, size_t, void*
    ) except -902
    ctypedef int (*close_callback)(nghttp2_session*, int32_t stream_id, uint32_t error_code, void*) except -902

    ctypedef struct nghttp2_data_provider:
        nghttp2_data_source source
        read_callback read_callback

    ctypedef struct nghttp2_mem:
        void* mem_user_data
        void* (*malloc)(size_t, void*) noexcept
        void (*free)(void*, void*) noexcept
        void* (*calloc)(size_t, size_t, void*) noexcept
        void* (*realloc)(void*, size_t, void*) noexcept

    const char* quotad_nghttp2_load(const char* path)
    bint limits_glitches "quotad_nghttp2_limits_glitches"()
    bint limits_resets "quotad_nghttp2_limits_resets"()

    const char* nghttp2_strerror(int)
    const char* nghttp2_http2_strerror(uint32_t)

    int nghttp2_session_callbacks_new(nghttp2_session_callbacks**)
    void nghttp2_session_callbacks_del(nghttp2_session_callbacks*)
    void nghttp2_session_callbacks_set_on_begin_headers_callback(nghttp2_session_callbacks*, frame_callback)
    void nghttp2_session_callbacks_set_on_header_callback(nghttp2_session_callbacks*, header_callback)
    void nghttp2_session_callbacks_set_on_header_callback2(nghttp2_session_callbacks*, header_callback2)
    void nghttp2_session_callbacks_set_on_data_chunk_recv_callback(nghttp2_session_callbacks*, chunk_callback)
    void nghttp2_session_callbacks_set_on_frame_recv_callback(nghttp2_session_callbacks*, frame_callback)
    void nghttp2_session_callbacks_set_on_frame_send_callback(nghttp2_session_callbacks*, frame_callback)
    void nghttp2_session_callbacks_set_on_stream_close_callback(nghttp2_session_callbacks*, close_callback)

    int nghttp2_option_new(nghttp2_option**)
    void nghttp2_option_del(nghttp2_option*)
    void nghttp2_option_set_no_closed_streams(nghttp2_option*, int)
    void nghttp2_option_set_no_http_messaging(nghttp2_option*, int)
    # Only if limits_resets().
    void nghttp2_option_set_stream_reset_rate_limit(nghttp2_option*, uint64_t burst, uint64_t per_second)
    # Only if limits_glitches().
    void nghttp2_option_set_glitch_rate_limit(nghttp2_option*, uint64_t burst, uint64_t per_second)

    void nghttp2_rcbuf_incref(nghttp2_rcbuf*)
    void nghttp2_rcbuf_decref(nghttp2_rcbuf*)
    nghttp2_vec nghttp2_rcbuf_get_buf(nghttp2_rcbuf*)

    int nghttp2_session_client_new3(
        nghttp2_session**, const nghttp2_session_callbacks*, void* user_data, const nghttp2_option*, nghttp2_mem*
    )
    int nghttp2_session_server_new3(
        nghttp2_session**, const nghttp2_session_callbacks*, void* user_data, const nghttp2_option*, nghttp2_mem*
    )
    void nghttp2_session_del(nghttp2_session*)
    ssize_t nghttp2_session_mem_recv(nghttp2_session*, const uint8_t* data, size_t) except? -902
    ssize_t nghttp2_session_mem_send(nghttp2_session*, const uint8_t** data) except? -902
    int nghttp2_session_want_read(nghttp2_session*)
    int nghttp2_session_want_write(nghttp2_session*)
    int nghttp2_session_resume_data(nghttp2_session*, int32_t stream_id)
    void* nghttp2_session_get_stream_user_data(nghttp2_session*, int32_t stream_id)
    int nghttp2_session_set_stream_user_data(nghttp2_session*, int32_t stream_id, void*)
    int nghttp2_session_set_local_window_size(nghttp2_session*, uint8_t flags, int32_t stream_id, int32_t size)
    int32_t nghttp2_session_get_last_proc_stream_id(nghttp2_session*)

    int32_t nghttp2_submit_request(
        nghttp2_session*, const nghttp2_priority_spec*, const nghttp2_nv*, size_t, const nghttp2_data_provider*, void*
    )
    int nghttp2_submit_response(
        nghttp2_session*, int32_t stream_id, const nghttp2_nv*, size_t, const nghttp2_data_provider*
    )
    int nghttp2_submit_trailer(nghttp2_session*, int32_t stream_id, const nghttp2_nv*, size_t)
    int nghttp2_submit_rst_stream(nghttp2_session*, uint8_t flags, int32_t stream_id, uint32_t error_code)
    int nghttp2_submit_settings(nghttp2_session*, uint8_t flags, const nghttp2_settings_entry*, size_t)
    int nghttp2_submit_ping(nghttp2_session*, uint8_t flags, const uint8_t* eight_bytes)
    int nghttp2_submit_shutdown_notice(nghttp2_session*)
    int nghttp2_submit_goaway(
        nghttp2_session*, uint8_t flags, int32_t last_stream_id, uint32_t error_code, const uint8_t* debug, size_t
    )


cdef inline int load_nghttp2() except -1:
    from quotad.rpc.http2 import LIBRARY, LibraryMissing
    cdef const char* problem = quotad_nghttp2_load(LIBRARY)
    if problem != NULL:
        raise LibraryMissing(problem.decode(errors="replace"))
    return 0


cdef inline ssize_t check(ssize_t result) except -1:
    """Passes a library call's result through, and raises Http2Error for a negative one."""
    if result < 0:
        from quotad.rpc.http2 import Http2Error
        raise Http2Error(nghttp2_strerror(<int>result).decode())
    return result


cdef inline const nghttp2_frame_hd* frame_header(const nghttp2_frame* frame) noexcept:
    return <const nghttp2_frame_hd*>frame


cdef inline Text text_of_bytes(const uint8_t* data, size_t size) noexcept:
    return text_at(<const char*>data, size)


cdef inline nghttp2_nv header(const char* name, Text value, uint8_t flags) noexcept:
    """`name` is a lower-case literal. The library copies `value`, unless `flags` has NO_COPY_VALUE."""
    return nghttp2_nv(
        name=<uint8_t*>name,
        value=<uint8_t*>value.data,
        namelen=literal(name).size,
        valuelen=value.size,
        flags=flags | NGHTTP2_NV_FLAG_NO_COPY_NAME,
    )


cdef inline nghttp2_nv fixed_header(const char* name, const char* value) noexcept:
    """`value` must outlive the session."""
    return header(name, literal(value), NGHTTP2_NV_FLAG_NO_COPY_VALUE)
