"""What sessions share: a pooled allocator, a server's options, and gathering frames into one write."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from quotad.codec.memory cimport append
from quotad.rpc.http2 cimport nghttp2 as h2
from quotad.rpc.http2.nghttp2 cimport check, load_nghttp2, nghttp2_session_mem_send, text_of_bytes

load_nghttp2()

# The library makes and frees six small blocks for every call. Free lists by size make that nearly free.
# The GIL guards them.
cdef enum:
    GRAIN_BYTES = 64
    POOLED_SIZES = 9

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define MAX_IDLE_BLOCKS 0 /* A pool would hide a use after free. */
    #else
    #define MAX_IDLE_BLOCKS 8192 /* Of each size: 19 MiB in all. */
    #endif
    """
    size_t MAX_IDLE_BLOCKS

cdef struct Block:
    size_t grains
    Block* next_idle

cdef Block* idle_blocks[POOLED_SIZES]
cdef size_t[POOLED_SIZES] idle_counts


cdef void* pool_malloc(size_t size, void* unused) noexcept:
    cdef size_t grains = (size + GRAIN_BYTES - 1) // GRAIN_BYTES
    cdef Block* block
    if grains < POOLED_SIZES and idle_blocks[grains] != NULL:
        block = idle_blocks[grains]
        idle_blocks[grains] = block.next_idle
        idle_counts[grains] -= 1
        return block + 1
    block = <Block*>malloc(sizeof(Block) + grains * GRAIN_BYTES)
    if block == NULL:
        return NULL
    block.grains = grains
    return block + 1


cdef void pool_free(void* memory, void* unused) noexcept:
    if memory == NULL:
        return
    cdef Block* block = <Block*>memory - 1
    cdef size_t grains = block.grains
    if grains >= POOLED_SIZES or idle_counts[grains] == MAX_IDLE_BLOCKS:
        free(block)
        return
    block.next_idle = idle_blocks[grains]
    idle_blocks[grains] = block
    idle_counts[grains] += 1


cdef void* pool_calloc(size_t count, size_t size, void* unused) noexcept:
    cdef void* memory = pool_malloc(count * size, NULL)
    return memset(memory, 0, count * size) if memory != NULL else NULL


cdef void* pool_realloc(void* memory, size_t size, void* unused) noexcept:
    cdef void* moved = pool_malloc(size, NULL)
    if moved != NULL and memory != NULL:
        memcpy(moved, memory, min(size, (<Block*>memory - 1).grains * GRAIN_BYTES))
        pool_free(memory, NULL)
    return moved


cdef nghttp2_mem POOL = nghttp2_mem(NULL, pool_malloc, pool_free, pool_calloc, pool_realloc)


cdef nghttp2_mem* pooled_memory() noexcept:
    return &POOL


cdef enum:
    # Every deadline that passes is a reset, so the library's 1,000 would drop a healthy client after one slow sync.
    # A reset call costs no more than any other, and counts against the budget until its work is done.
    RESETS_PER_SECOND = 10_000_000
    # The library counts each frame for a stream that has been answered as a glitch, and a healthy client has a window
    # full of them on the way when a large call is refused. Ignoring a frame costs less than any other use of its bytes.
    GLITCHES_PER_SECOND = 10_000_000

cdef h2.nghttp2_option* options
check(h2.nghttp2_option_new(&options))
h2.nghttp2_option_set_no_closed_streams(options, 1)
if h2.limits_resets():
    h2.nghttp2_option_set_stream_reset_rate_limit(options, RESETS_PER_SECOND, RESETS_PER_SECOND)
if h2.limits_glitches():
    h2.nghttp2_option_set_glitch_rate_limit(options, GLITCHES_PER_SECOND, GLITCHES_PER_SECOND)


cdef const h2.nghttp2_option* server_options() noexcept:
    return options


cdef int collect_output(nghttp2_session* session, Buffer output, size_t enough) except -1:
    """Appends the frames that are ready. Returns 1 if it stopped because `output` reached `enough` bytes."""
    cdef const uint8_t* data
    cdef ssize_t size
    while output.size < enough:
        size = check(nghttp2_session_mem_send(session, &data))
        if size == 0:
            return 0
        append(output, text_of_bytes(data, size))
    return 1
