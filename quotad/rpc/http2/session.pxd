from quotad.codec.memory cimport Buffer
from quotad.rpc.http2.nghttp2 cimport nghttp2_mem, nghttp2_option, nghttp2_session


cdef nghttp2_mem* pooled_memory() noexcept
cdef const nghttp2_option* server_options() noexcept
cdef int collect_output(nghttp2_session* session, Buffer output, size_t enough) except -1
