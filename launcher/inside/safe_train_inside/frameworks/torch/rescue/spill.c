// Serves from the host's memory what the card finally refuses PyTorch's allocator. Only that allocator's
// own calls are taken over. native.py loads this, and has the same two structures.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { NO_MEMORY = 2, MAX_CARDS = 64, MAX_FRAMES = 24, MOST_OUTSIDE = 512 << 20 };
enum { ATTACH_GLOBAL = 1, PREFERRED_LOCATION = 3, ACCESSED_BY = 5, CPU = -1, HOST_NUMA = 3 };
enum { INTEGRATED = 18, CONCURRENT_MANAGED_ACCESS = 89 };
enum Place { CARD, SPILLED, PARKED, PLACES };

// `free` is what the card has left if only the headroom is in the way, and else 0.
typedef struct { size_t thread, bytes, free, is_workspace; } Question;
struct {
  int (*ask)(const Question *);  // whether to spill
  int (*holds_gil)(void);
  double share;            // of a card, for a memory fraction; 0 for all
  size_t limit;            // of what is spilled and parked
  size_t headroom;         // to leave free on the card
  size_t awaits_backward;  // if set, also leave as much as libraries have taken outside the allocator
  size_t held[PLACES];
  size_t served;  // all that has ever been spilled
  size_t most;    // that was spilled at once, since Python last cleared this
} spill;

static struct {
  int (*malloc)(void **, size_t), (*free)(void *), (*malloc_managed)(void **, size_t, unsigned);
  int (*mem_info)(size_t *, size_t *), (*get_device)(int *), (*last_error)(void);
  int (*entry)(const char *, void **, uint64_t, int *);
  int (*entry_by_version)(const char *, void **, unsigned, uint64_t, int *);
  void *(*dlsym)(void *, const char *);
  int (*create)(uint64_t *, size_t, const void *, uint64_t), (*release)(uint64_t);
  int (*map)(char *, size_t, size_t, uint64_t, uint64_t);
} real;

// ---- What has been handed out. The key is an address, or the handle of an expandable segment's page. ----

typedef struct { uint64_t key; char *start; size_t bytes; int card; enum Place place; } Block;
static Block *blocks;
static size_t block_count, on_card[MAX_CARDS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void remember(Block block) {
  pthread_mutex_lock(&lock);
  Block *grown = realloc(blocks, (block_count + 1) * sizeof block);
  if (grown) {
    (blocks = grown)[block_count++] = block;
    spill.held[block.place] += block.bytes;
    if (block.place == CARD) on_card[block.card] += block.bytes;
    if (block.place == SPILLED) spill.served += block.bytes;
    if (spill.held[SPILLED] > spill.most) spill.most = spill.held[SPILLED];
  }
  pthread_mutex_unlock(&lock);
}

static Block *find(uint64_t key) {
  for (size_t i = block_count; i--;)
    if (blocks[i].key == key) return &blocks[i];
  return NULL;
}

static void forget(uint64_t key) {
  pthread_mutex_lock(&lock);
  Block *block = find(key);
  if (block) {
    spill.held[block->place] -= block->bytes;
    if (block->place == CARD) on_card[block->card] -= block->bytes;
    *block = blocks[--block_count];
  }
  pthread_mutex_unlock(&lock);
}

// Where the bytes are. If any of them is off the card, that is the answer.
int spill_place(const char *start, size_t bytes) {
  enum Place place = CARD;
  pthread_mutex_lock(&lock);
  for (Block *block = blocks; block < blocks + block_count && place == CARD; block++)
    if (block->start < start + bytes && start < block->start + block->bytes) place = block->place;
  pthread_mutex_unlock(&lock);
  return place;
}

// ---- Asking Python ----

// cuDNN's convolutions try a workspace, and go on with a leaner plan if it is refused.
// They call the allocator directly, where a tensor's memory is asked for through libtorch_cpu.
static int is_workspace(void) {
  void *frames[MAX_FRAMES];
  Dl_info own, info;
  int count = backtrace(frames, MAX_FRAMES), at = 0;
  if (!dladdr(&spill, &own)) return 0;
  while (at < count && dladdr(frames[at], &info) &&
         (info.dli_fbase == own.dli_fbase || strstr(info.dli_fname, "libc10")))
    at++;
  if (at == count || strstr(info.dli_fname, "libtorch_cpu")) return 0;
  for (; at < count; at++)
    if (dladdr(frames[at], &info) && info.dli_sname && strstr(info.dli_sname, "convolution")) return 1;
  return 0;
}

static void *answer(void *question) {
  intptr_t allowed = spill.ask(question);
  free(question);
  return (void *)allowed;
}

// The allocator's lock is held, and another thread may wait for it with the GIL. So Python is asked in a
// thread of its own, and not waited for long. With no answer, the limit alone decides.
static int may_spill(size_t bytes, size_t free_bytes) {
  static long patience_ms = 10000;
  pthread_t thread;
  void *allowed = (void *)1;
  Question *question = malloc(sizeof *question);
  if (!question) return 0;
  *question = (Question){(size_t)pthread_self(), bytes, free_bytes, is_workspace()};
  if (pthread_create(&thread, NULL, answer, question)) return free(question), 0;
  if (spill.holds_gil()) return pthread_detach(thread), 1;
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  long nanoseconds = until.tv_nsec + patience_ms * 1000000;
  until.tv_sec += nanoseconds / 1000000000, until.tv_nsec = nanoseconds % 1000000000;
  if (pthread_timedjoin_np(thread, &allowed, &until)) patience_ms = 100, pthread_detach(thread);
  return allowed != NULL;
}

// ---- The host's memory ----

static void *driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

static int attribute(int which, int card) {
  int value = 0;
  return ((int (*)(int *, int, int))driver("cuDeviceGetAttribute"))(&value, which, card) ? 0 : value;
}

// A full card has no room to page into, and such a fault would kill the context. So the pages stay on the host.
static int managed(void **start, size_t bytes, int card) {
  int (*advise)(void *, size_t, int, int) = driver("cuMemAdvise");
  if (!advise || real.malloc_managed(start, bytes, ATTACH_GLOBAL)) return NO_MEMORY;
  if (!advise(*start, bytes, PREFERRED_LOCATION, CPU) && !advise(*start, bytes, ACCESSED_BY, card)) return 0;
  real.free(*start);
  *start = NULL;
  return NO_MEMORY;
}

static int host_page(uint64_t *handle, size_t bytes) {
  struct { int type, handle_types, location, id; uint64_t rest[2]; } on_host = {1, 0, HOST_NUMA, 0, {0}};
  return real.create(handle, bytes, &on_host, 0) ? NO_MEMORY : 0;
}

// ---- One request: for a segment, or, if it has `properties`, for a page of an expandable one ----

typedef struct { void *result; size_t bytes; const void *properties; int card; } Request;
static __thread size_t refused, unmapped;
static __thread int parking;
static size_t total[MAX_CARDS], first_free[MAX_CARDS];

// While this is on, the calling thread's requests go straight to the host.
void spill_park(int on) { parking = on; }

static int take(Request r, enum Place place) {
  int code;
  if (place == CARD)
    code = r.properties ? real.create(r.result, r.bytes, r.properties, 0) : real.malloc(r.result, r.bytes);
  else if (spill.held[SPILLED] + spill.held[PARKED] + r.bytes > spill.limit ||
           !attribute(CONCURRENT_MANAGED_ACCESS, r.card) || attribute(INTEGRATED, r.card) == 1)
    code = NO_MEMORY;
  else
    code = r.properties ? host_page(r.result, r.bytes) : managed(r.result, r.bytes, r.card);
  if (code == NO_MEMORY) real.last_error();  // or the next kernel's launch would report it
  if (code) return code;
  uint64_t key = r.properties ? *(uint64_t *)r.result : (uintptr_t)*(void **)r.result;
  remember((Block){key, r.properties ? NULL : (char *)(uintptr_t)key, r.bytes, r.card, place});
  return 0;
}

// The backward pass starts libraries of its own, and is given as much room as those of the forward pass took.
static size_t headroom(int card, size_t free_bytes) {
  size_t taken = on_card[card] + free_bytes, most = total[card] / 4 < MOST_OUTSIDE ? total[card] / 4 : MOST_OUTSIDE;
  size_t outside = spill.awaits_backward && first_free[card] > taken ? first_free[card] - taken : 0;
  if (outside > most) outside = most;
  return outside > spill.headroom ? outside : spill.headroom;
}

static int serve(Request r) {
  size_t free_bytes = 0, spare = 0;
  if (real.get_device(&r.card) || r.card >= MAX_CARDS) return r.card = 0, take(r, CARD);
  if (!total[r.card] && real.mem_info(&first_free[r.card], &total[r.card])) return take(r, CARD);
  // An expandable segment has addresses for little more than the card, and PyTorch does not check that.
  if (r.properties && (unmapped += r.bytes) > total[r.card]) return NO_MEMORY;
  if (parking) return take(r, PARKED);
  if ((spill.headroom || spill.awaits_backward) && !real.mem_info(&free_bytes, &total[r.card]))
    spare = headroom(r.card, free_bytes);
  size_t cap = spill.share * total[r.card];
  int is_capped = cap && on_card[r.card] + r.bytes > cap;
  int is_held_back = !is_capped && spare && free_bytes < r.bytes + spare;
  int code = is_capped || is_held_back ? NO_MEMORY : take(r, CARD);
  if (code != NO_MEMORY) return code;
  // After the first refusal PyTorch empties its cache and asks again. Healthy jobs meet that too.
  if (refused != r.bytes) return refused = r.bytes, NO_MEMORY;
  if (may_spill(r.bytes, is_held_back ? free_bytes : 0) && !take(r, SPILLED)) return 0;
  code = is_held_back ? take(r, CARD) : NO_MEMORY;
  if (code) refused = 0;
  return code;
}

// ---- What stands in for CUDA's calls ----

static int our_malloc(void **start, size_t bytes) {
  int code = serve((Request){start, bytes, NULL, 0});
  if (!code) refused = 0;
  return code;
}
static int our_free(void *start) { return forget((uintptr_t)start), real.free(start); }

static int our_create(uint64_t *handle, size_t bytes, const void *properties, uint64_t flags) {
  (void)flags;  // it must be 0
  int code = serve((Request){handle, bytes, properties, 0});
  if (code) unmapped = 0;
  return code;
}
static int our_release(uint64_t handle) { return forget(handle), real.release(handle); }
static int our_map(char *start, size_t bytes, size_t offset, uint64_t handle, uint64_t flags) {
  refused = unmapped = 0;
  pthread_mutex_lock(&lock);
  Block *block = find(handle);
  if (block) block->start = start;
  pthread_mutex_unlock(&lock);
  return real.map(start, bytes, offset, handle, flags);
}

// PyTorch looks the driver's calls up as it starts CUDA, in one of three ways.
static void *instead(const char *name, void *found) {
  if (found && !strcmp(name, "cuMemCreate")) return real.create = found, our_create;
  if (found && !strcmp(name, "cuMemRelease")) return real.release = found, our_release;
  if (found && !strcmp(name, "cuMemMap")) return real.map = found, our_map;
  return found;
}
static void *our_dlsym(void *library, const char *name) { return instead(name, real.dlsym(library, name)); }
static int our_entry(const char *name, void **found, uint64_t flags, int *status) {
  int code = real.entry(name, found, flags, status);
  return code ? code : (*found = instead(name, *found), 0);
}
static int our_entry_by_version(const char *name, void **found, unsigned version, uint64_t flags, int *status) {
  int code = real.entry_by_version(name, found, version, flags, status);
  return code ? code : (*found = instead(name, *found), 0);
}

// ---- Installing ----

static const struct { const char *name; void *ours, *original; } calls[] = {
    {"cudaMalloc", our_malloc, &real.malloc},
    {"cudaFree", our_free, &real.free},
    {"dlsym", our_dlsym, &real.dlsym},
    {"cudaGetDriverEntryPoint", our_entry, &real.entry},
    {"cudaGetDriverEntryPointByVersion", our_entry_by_version, &real.entry_by_version},
};

static uintptr_t dynamic(const struct link_map *map, long tag) {
  for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// Puts ours into the library's table of imported functions. 0 if it does not import cudaMalloc.
int spill_install(const char *path) {
  struct link_map *map;
  void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) return 0;
  real.malloc_managed = dlsym(library, "cudaMallocManaged"), real.mem_info = dlsym(library, "cudaMemGetInfo");
  real.get_device = dlsym(library, "cudaGetDevice"), real.last_error = dlsym(library, "cudaGetLastError");
  const ElfW(Rela) *imports = (void *)dynamic(map, DT_JMPREL);
  const ElfW(Sym) *symbols = (void *)dynamic(map, DT_SYMTAB);
  const char *names = (void *)dynamic(map, DT_STRTAB);
  if (!real.malloc_managed || !real.mem_info || (uintptr_t)imports < map->l_addr) return 0;
  uintptr_t page = sysconf(_SC_PAGESIZE);
  for (size_t i = 0; i < dynamic(map, DT_PLTRELSZ) / sizeof *imports; i++)
    for (size_t k = 0; k < sizeof calls / sizeof *calls; k++) {
      void **slot = (void **)(map->l_addr + imports[i].r_offset);
      if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, calls[k].name)) continue;
      if (mprotect((void *)((uintptr_t)slot & -page), page, PROT_READ | PROT_WRITE)) return 0;
      Dl_info info;  // a slot that is not bound yet points into the library itself
      int is_unbound = dladdr(*slot, &info) && !strcmp(info.dli_fname, map->l_name);
      *(void **)calls[k].original = is_unbound ? dlsym(library, calls[k].name) : *slot;
      *slot = calls[k].ours;
    }
  return real.malloc && real.free;
}
