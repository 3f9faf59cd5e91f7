/* Loads the system's libnghttp2 at run time. Each module that includes this has its own function pointers. */
#ifndef QUOTAD_NGHTTP2_LOADER_H
#define QUOTAD_NGHTTP2_LOADER_H

#include <dlfcn.h>

#include "nghttp2_functions.h"
#include "nghttp2_types.h"

#ifdef __APPLE__
#define QUOTAD_NGHTTP2_LIBRARY "libnghttp2.14.dylib"
#else
#define QUOTAD_NGHTTP2_LIBRARY "libnghttp2.so.14"
#endif

#define QUOTAD_DECLARE(result, name, parameters) static result(*name) parameters;
#define QUOTAD_FIND(result, name, parameters) name = (result(*) parameters)dlsym(library, #name);
#define QUOTAD_REQUIRE(result, name, parameters) \
    QUOTAD_FIND(result, name, parameters) \
    if (!name) return QUOTAD_NGHTTP2_LIBRARY " has no " #name;

QUOTAD_NGHTTP2_REQUIRED(QUOTAD_DECLARE)
QUOTAD_NGHTTP2_OPTIONAL(QUOTAD_DECLARE)

#define quotad_nghttp2_limits_resets() (nghttp2_option_set_stream_reset_rate_limit != NULL)

/* Returns NULL, or why the library cannot be used. */
static inline const char *quotad_nghttp2_load(void) {
    void *library = dlopen(QUOTAD_NGHTTP2_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) return dlerror();
    QUOTAD_NGHTTP2_REQUIRED(QUOTAD_REQUIRE)
    QUOTAD_NGHTTP2_OPTIONAL(QUOTAD_FIND)
    return NULL;
}

#endif
