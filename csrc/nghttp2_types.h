/* The types and constants of libnghttp2's ABI that quotad uses. tests/wire/test_binding.py checks them. */
#ifndef QUOTAD_NGHTTP2_TYPES_H
#define QUOTAD_NGHTTP2_TYPES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct nghttp2_session nghttp2_session;
typedef struct nghttp2_session_callbacks nghttp2_session_callbacks;
typedef struct nghttp2_option nghttp2_option;
typedef struct nghttp2_rcbuf nghttp2_rcbuf;
typedef struct nghttp2_priority_spec nghttp2_priority_spec;
/* A union whose every member starts with nghttp2_frame_hd. */
typedef union nghttp2_frame nghttp2_frame;

enum {
    NGHTTP2_DATA = 0,
    NGHTTP2_HEADERS = 1,
    NGHTTP2_SETTINGS = 4,
    NGHTTP2_PING = 6,
    NGHTTP2_GOAWAY = 7,

    NGHTTP2_FLAG_NONE = 0,
    NGHTTP2_FLAG_END_STREAM = 1,
    NGHTTP2_FLAG_ACK = 1,

    NGHTTP2_NV_FLAG_NO_INDEX = 1,
    NGHTTP2_NV_FLAG_NO_COPY_NAME = 2,
    NGHTTP2_NV_FLAG_NO_COPY_VALUE = 4,

    NGHTTP2_DATA_FLAG_EOF = 1,
    NGHTTP2_DATA_FLAG_NO_END_STREAM = 2,

    NGHTTP2_SETTINGS_ENABLE_PUSH = 2,
    NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS = 3,
    NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE = 4,
    NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE = 6,
    NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES = 9,

    NGHTTP2_NO_ERROR = 0,
    NGHTTP2_REFUSED_STREAM = 7,
    NGHTTP2_CANCEL = 8,

    NGHTTP2_ERR_DEFERRED = -508,
    NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE = -521,
};

typedef struct {
    size_t length;
    int32_t stream_id;
    uint8_t type;
    uint8_t flags;
    uint8_t reserved;
} nghttp2_frame_hd;

typedef struct {
    uint8_t *name;
    uint8_t *value;
    size_t namelen;
    size_t valuelen;
    uint8_t flags;
} nghttp2_nv;

typedef struct {
    uint8_t *base;
    size_t len;
} nghttp2_vec;

typedef struct {
    int32_t settings_id;
    uint32_t value;
} nghttp2_settings_entry;

typedef union {
    int fd;
    void *ptr;
} nghttp2_data_source;

typedef struct {
    nghttp2_data_source source;
    ssize_t (*read_callback)(nghttp2_session *, int32_t, uint8_t *, size_t, uint32_t *, nghttp2_data_source *, void *);
} nghttp2_data_provider;

typedef struct {
    void *mem_user_data;
    void *(*malloc)(size_t, void *);
    void (*free)(void *, void *);
    void *(*calloc)(size_t, size_t, void *);
    void *(*realloc)(void *, size_t, void *);
} nghttp2_mem;

#endif
