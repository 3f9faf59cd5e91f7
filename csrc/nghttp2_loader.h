/* Loads libnghttp2 at run time. Each module that includes this has its own function pointers. */
#ifndef QUOTAD_NGHTTP2_LOADER_H
#define QUOTAD_NGHTTP2_LOADER_H

#include <dlfcn.h>

#include "nghttp2_functions.h"
#include "nghttp2_types.h"

#define QUOTAD_DECLARE(result, name, parameters) static result(*name) parameters;
#define QUOTAD_FIND(result, name, parameters) name = (result(*) parameters)dlsym(library, #name);
#define QUOTAD_REQUIRE(result, name, parameters) \
    QUOTAD_FIND(result, name, parameters) \
    if (!name) return "libnghttp2 has no " #name;

QUOTAD_NGHTTP2_REQUIRED(QUOTAD_DECLARE)
QUOTAD_NGHTTP2_OPTIONAL(QUOTAD_DECLARE)

#define quotad_nghttp2_limits_resets() (nghttp2_option_set_stream_reset_rate_limit != NULL)
#define quotad_nghttp2_limits_glitches() (nghttp2_option_set_glitch_rate_limit != NULL)

/* Returns NULL, or why the library cannot be used. */
static inline const char *quotad_nghttp2_load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return dlerror();
    QUOTAD_NGHTTP2_REQUIRED(QUOTAD_REQUIRE)
    QUOTAD_NGHTTP2_OPTIONAL(QUOTAD_FIND)
    return NULL;
}

#endif
