package duck

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void keep(int bytes) { mallopt(M_MMAP_THRESHOLD, bytes / 2); mallopt(M_TRIM_THRESHOLD, bytes); }
static void release(void) { malloc_trim(0); }
#else
static void keep(int bytes) {}
static void release(void) {}
#endif
*/
import "C"

// keptFree is what each of the C allocator's heaps may keep for the next query. Left to itself it gives
// a small query's buffers back to the system, and a third of the next one goes on getting them again.
const keptFree = 4 << 20

// TuneAllocator has the C allocator keep that much. It holds for the whole process, so only a program's main may call it.
func TuneAllocator() { C.keep(keptFree) }

// FreeOSMemory gives back what DuckDB has freed in the C library's heaps. Its large buffers have an allocator of their own.
func FreeOSMemory() { C.release() }
