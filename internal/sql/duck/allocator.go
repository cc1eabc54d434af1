package duck

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void keep(int bytes, int heaps) { mallopt(M_MMAP_THRESHOLD, bytes / 2); mallopt(M_TRIM_THRESHOLD, bytes); mallopt(M_ARENA_MAX, heaps); }
static void release(void) { malloc_trim(0); }
#else
static void keep(int bytes, int heaps) {}
static void release(void) {}
#endif
*/
import "C"

import "runtime"

// keptFree is what each of the C allocator's heaps may keep for the next query. Left to itself it gives
// a small query's buffers back to the system, and a third of the next one goes on getting them again.
const keptFree = 4 << 20

// TuneAllocator has the C allocator keep that much, in a heap for each core: goroutines move between threads, and would
// fill eight times as many. It holds for the whole process, so only a program's main may call it.
func TuneAllocator() { C.keep(keptFree, C.int(runtime.GOMAXPROCS(0))) }

// FreeOSMemory gives back what DuckDB has freed in the C library's heaps. Its large buffers have an allocator of their own.
func FreeOSMemory() { C.release() }
