// The CUDA runtime, as far as PyTorch uses it, on top of simgpu's cards. Device memory is host memory
// that counts against a card. Work is done at once, so streams and events have nothing to wait for.
#define cudaFree replaced_cudaFree
#define cudaLaunchKernel replaced_cudaLaunchKernel
#define cudaGetLastError replaced_cudaGetLastError
#define cudaPeekAtLastError replaced_cudaPeekAtLastError
#define cudaGetDeviceProperties replaced_cudaGetDeviceProperties
#define cudaGetDeviceProperties_v2 replaced_cudaGetDeviceProperties_v2
#define cudaDriverGetVersion replaced_cudaDriverGetVersion
#define cudaRuntimeGetVersion replaced_cudaRuntimeGetVersion
#define cudaGetDeviceCount replaced_cudaGetDeviceCount
#define cudaGetErrorString replaced_cudaGetErrorString
#define cuDevicePrimaryCtxGetState replaced_cuDevicePrimaryCtxGetState
#define cuMemAlloc_v2 replaced_cuMemAlloc_v2
#define cuMemAllocManaged replaced_cuMemAllocManaged
#define cuMemFree_v2 replaced_cuMemFree_v2
#define cuMemHostAlloc replaced_cuMemHostAlloc
#define cuMemFreeHost replaced_cuMemFreeHost
#define cuMemCreate replaced_cuMemCreate
#define cuMemRelease replaced_cuMemRelease
#define cuMemMap replaced_cuMemMap
#define cuMemUnmap replaced_cuMemUnmap
#define nvmlDeviceGetHandleByPciBusId_v2 replaced_nvmlDeviceGetHandleByPciBusId_v2
#include "../simgpu/simgpu.c"
#undef cudaFree
#undef cudaLaunchKernel
#undef cudaGetLastError
#undef cudaPeekAtLastError
#undef cudaGetDeviceProperties
#undef cudaGetDeviceProperties_v2
#undef cudaDriverGetVersion
#undef cudaRuntimeGetVersion
#undef cudaGetDeviceCount
#undef cudaGetErrorString
#undef cuDevicePrimaryCtxGetState
#undef cuMemAlloc_v2
#undef cuMemAllocManaged
#undef cuMemFree_v2
#undef cuMemHostAlloc
#undef cuMemFreeHost
#undef cuMemCreate
#undef cuMemRelease
#undef cuMemMap
#undef cuMemUnmap
#undef nvmlDeviceGetHandleByPciBusId_v2
#include <dlfcn.h>

enum { INVALID = 1, NO_KERNEL = 209, UNSUPPORTED_CALL = 801, MAX_REGIONS = 1 << 16 };
enum Kind { DEVICE, MANAGED, PINNED, KINDS };
typedef struct { char *start; size_t bytes; enum Kind kind; int card, ordinal, prefers_host; } Region;

static Region regions[MAX_REGIONS];
static int region_count, has_context[MAX_CARDS], owner;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct { uint64_t live[KINDS], peak[KINDS], requests, refusals, waits, copied, near, far; } count;
static __thread int last_error;

static int fail(int code) { return code ? last_error = code : 0; }
int cudaGetLastError(void) { int code = last_error; return last_error = 0, code; }
int cudaPeekAtLastError(void) { return last_error; }

// ---- Memory ----

static int start_context(void) {
  if (has_context[ordinal()]) return 0;
  int code = cuDevicePrimaryCtxRetain(&context, ordinal());
  if (!code) has_context[ordinal()] = 1, owner = getpid();
  return code;
}

static int take(Region *region, size_t n, enum Kind kind) {
  int code = start_context(), lent = 0;
  if (code) return code;
  if (kind == MANAGED && getenv("TORCHCUDA_NO_MANAGED")) return UNSUPPORTED_CALL;
  const char *most = getenv("TORCHCUDA_PINNED_MIB");
  if (kind == PINNED && most && count.live[PINNED] + n > strtoull(most, 0, 10) * MIB) return CUDA_OOM;
  if (kind == DEVICE && (count.requests++, !reserve(current(), n))) {
    if (!getenv("TORCHCUDA_DRIVER_SPILLS")) return count.refusals++, CUDA_OOM;
    kind = MANAGED, lent = 1;
  }
  uint64_t live = __sync_add_and_fetch(&count.live[kind], n);
  if (live > count.peak[kind]) count.peak[kind] = live;
  *region = (Region){0, n, kind, current(), ordinal(), lent};
  return 0;
}

static void give_back(Region region) {
  if (region.kind == DEVICE) reserve(region.card, -(int64_t)region.bytes);
  __sync_sub_and_fetch(&count.live[region.kind], region.bytes);
}

static void remember(Region region) {
  pthread_mutex_lock(&regions_lock);
  if (region_count == MAX_REGIONS) abort();
  regions[region_count++] = region;
  pthread_mutex_unlock(&regions_lock);
}

static Region find(const void *address, int forget) {
  Region found = {0};
  pthread_mutex_lock(&regions_lock);
  for (int i = region_count; !found.start && i--;)
    if (regions[i].start <= (char *)address && (char *)address < regions[i].start + regions[i].bytes) {
      found = regions[i];
      if (forget) regions[i] = regions[--region_count];
    }
  pthread_mutex_unlock(&regions_lock);
  return found;
}

static int allocate(void **p, size_t n, enum Kind kind) {
  Region region;
  int code = take(&region, n ?: 1, kind);
  if (!code) *p = region.start = pages(region.bytes), remember(region);
  return code;
}

static int release(void *p, int pinned) {  // As on a card, pinned memory has a call of its own.
  if (!p) return start_context();
  Region region = find(p, 0);
  if (region.start != p || (region.kind == PINNED) != pinned) return INVALID;
  count.waits++, find(p, 1), munmap(p, region.bytes), give_back(region);
  return 0;
}

int cuMemAlloc_v2(void **p, size_t n) { return allocate(p, n, DEVICE); }
int cuMemAllocManaged(void **p, size_t n, unsigned flags) { return allocate(p, n, MANAGED); }
int cuMemHostAlloc(void **p, size_t n, unsigned flags) { return allocate(p, n, PINNED); }
int cuMemFree_v2(void *p) { return release(p, 0); }
int cuMemFreeHost(void *p) { return release(p, 1); }
int cuMemHostGetDevicePointer_v2(void **on_card, void *p, unsigned flags) { *on_card = p; return 0; }
int cudaMalloc(void **p, size_t n) { return fail(cuMemAlloc_v2(p, n)); }
int cudaMallocManaged(void **p, size_t n, unsigned flags) { return fail(cuMemAllocManaged(p, n, flags)); }
int cudaHostAlloc(void **p, size_t n, unsigned flags) { return fail(cuMemHostAlloc(p, n, flags)); }
int cudaMallocHost(void **p, size_t n) { return cudaHostAlloc(p, n, 0); }
int cudaHostGetDevicePointer(void **on_card, void *p, unsigned flags) { *on_card = p; return 0; }
int cudaFree(void *p) { return fail(cuMemFree_v2(p)); }
int cudaFreeHost(void *p) { return fail(cuMemFreeHost(p)); }
int cudaMemGetInfo(size_t *free, size_t *total) { return fail(start_context()) ?: cuMemGetInfo_v2(free, total); }

int cudaPointerGetAttributes(struct { int type, device; const void *on_card, *on_host; } *out, const void *p) {
  Region region = find(p, 0);
  out->type = !region.start ? 0 : region.kind == PINNED ? 1 : region.kind == DEVICE ? 2 : 3;
  out->device = region.start ? region.ordinal : -2, out->on_card = out->on_host = p;
  return 0;
}

// Where managed memory prefers to be. The host is device -1 in the old calls, and a location of type 2 in the new.
static int advise(const char *p, int advice, int on_host) {
  pthread_mutex_lock(&regions_lock);
  for (int i = 0; i < region_count && (advice == 3 || advice == 4); i++)
    if (regions[i].start <= p && p < regions[i].start + regions[i].bytes) regions[i].prefers_host = advice == 3 && on_host;
  pthread_mutex_unlock(&regions_lock);
  return find(p, 0).kind == MANAGED ? 0 : INVALID;
}
int cuMemAdvise(const char *p, size_t n, int advice, int device) { return advise(p, advice, device == -1); }
int cuMemAdvise_v2(const char *p, size_t n, int advice, int type) { return advise(p, advice, type == 2); }
int cudaMemAdvise(const char *p, size_t n, int advice, int where) { return fail(advise(p, advice, where == (CUDA_MAJOR < 13 ? -1 : 2))); }

// Expandable segments. A handle is a Region that has no address yet; one made on the host counts as pinned.
int cuMemCreate(Region **handle, size_t n, const int *properties, uint64_t flags) {
  Region region;
  int code = take(&region, n, properties[2] == 1 ? DEVICE : PINNED);
  if (!code) *(*handle = malloc(sizeof region)) = region;
  return code;
}
int cuMemRelease(Region *handle) { give_back(*handle), free(handle); return 0; }
int cuMemMap(char *p, size_t n, size_t offset, Region *handle, uint64_t flags) {
  Region region = *handle;
  region.start = p, remember(region);
  return 0;
}
int cuMemUnmap(char *p, size_t n) {
  for (char *at = p; at < p + n;) at += find(at, 1).bytes ?: n;
  return madvise(p, n, MADV_DONTNEED);
}

static int is_on_card(const void *p) { Region region = find(p, 0); return region.start && region.kind == DEVICE; }
int cudaMemcpyAsync(void *to, const void *from, size_t n, int direction, void *stream) {
  if (is_on_card(to) != is_on_card(from)) count.copied += n;
  memmove(to, from, n);
  return 0;
}
int cudaMemcpy(void *to, const void *from, size_t n, int direction) { return count.waits++, cudaMemcpyAsync(to, from, n, direction, 0); }
int cudaMemsetAsync(void *p, int value, size_t n, void *stream) { memset(p, value, n); return 0; }
int cudaMemset(void *p, int value, size_t n) { memset(p, value, n); return 0; }

// ---- Devices, streams and events ----

int cudaGetDeviceCount(int *n) {  // PyTorch asks this before all else, and by then it can take our kernels.
  static int loaded;
  void *torch = loaded ? 0 : dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  void *kernels = torch ? (loaded = 1, dlopen(getenv("TORCHCUDA_KERNELS"), RTLD_NOW)) : 0;
  if (torch && !kernels) fprintf(stderr, "torchcuda: %s\n", dlerror()), _exit(125);
  return *n = visible_count(), fail(*n ? 0 : 100);
}
int cudaDriverGetVersion(int *v) { *v = CUDA_MAJOR * 1000 + 40; return 0; }
int cudaRuntimeGetVersion(int *v) { *v = CUDA_MAJOR * 1000 + 40; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *flags = 0, *active = has_context[device]; return 0; }
int cudaGetDeviceProperties(char *fields, int device) {
  for (int i = 72; i < 170; i++) ((int *)fields)[i] = 1024;
  memset(fields, 0, 288), strcpy(fields, "Simulated GPU");
  char text[64];
  uuid(physical(device), text, sizeof text);
  for (int i = 0, at = 4; i < 16; i++, at += 2) at += text[at] == '-', sscanf(text + at, "%2hhx", fields + 256 + i);
  *(size_t *)(fields + 288) = card(physical(device)).total;
  *(int *)(fields + 308) = 32, *(int *)(fields + 360) = 7, *(int *)(fields + 364) = 5;  // warp size, capability
  return 0;
}
int cudaGetDeviceProperties_v2(char *fields, int device) { return cudaGetDeviceProperties(fields, device); }
int cudaDeviceGetPCIBusId(char *out, int n, int device) { return cuDeviceGetPCIBusId(out, n, device); }
int cudaDeviceCanAccessPeer(int *can) { *can = 0; return 0; }
int cudaDeviceSynchronize(void) { return count.waits++, 0; }
int cudaStreamSynchronize(void *stream) { return count.waits++, 0; }
int cudaEventSynchronize(void *event) { return count.waits++, 0; }
int cudaEventElapsedTime(float *ms) { *ms = 1; return 0; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return 0; }
int cudaStreamGetCaptureInfo(void *stream, int *status) { *status = 0; return 0; }
int cudaLaunchHostFunc(void *stream, void (*call)(void *), void *data) { call(data); return 0; }
GIVES_HANDLE(cudaStreamCreate) GIVES_HANDLE(cudaStreamCreateWithFlags) GIVES_HANDLE(cudaStreamCreateWithPriority)
GIVES_HANDLE(cudaEventCreate) GIVES_HANDLE(cudaEventCreateWithFlags)
SUCCEEDS(cudaStreamDestroy) SUCCEEDS(cudaStreamQuery) SUCCEEDS(cudaStreamWaitEvent) SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventQuery) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventRecordWithFlags) SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaMemPrefetchAsync) SUCCEEDS(cuMemPrefetchAsync) SUCCEEDS(cuMemPrefetchAsync_v2)

// ---- What is not simulated says so, and never passes for work done ----

int torchcuda_unsupported(const char *name) {
  fprintf(stderr, "torchcuda: %s is not simulated\n", name);
  return fail(UNSUPPORTED_CALL);
}
static int unsupported_driver_call(void) { return torchcuda_unsupported("this call of the driver"); }
int cuMemExportToShareableHandle(void) { return unsupported_driver_call(); }
int cuMemImportFromShareableHandle(void) { return unsupported_driver_call(); }
int cudaLaunchKernel(void) { return fail(NO_KERNEL); }
int __cudaLaunchKernel(void) { return fail(NO_KERNEL); }
int cudaLaunchKernelExC(void) { return fail(NO_KERNEL); }
SUCCEEDS(__cudaGetKernel)
const char *cudaGetErrorString(int code) {
  return code == NO_KERNEL ? "torchcuda does not simulate this operator's kernel" : code == INVALID ? "invalid argument"
       : code == UNSUPPORTED_CALL ? "operation not supported" : replaced_cudaGetErrorString(code);
}
const char *cudaGetErrorName(int code) { return code == CUDA_OOM ? "cudaErrorMemoryAllocation" : "cudaErrorUnknown"; }
int cudaGetDriverEntryPointByVersion(const char *name, void **out, unsigned version, uint64_t flags, int *status) {
  *out = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name) ?: strncmp(name, "cuLogs", 6) ? unsupported_driver_call : NULL;
  if (status) *status = !*out;
  return 0;
}
int cudaGetDriverEntryPoint(const char *name, void **out, uint64_t flags, int *status) {
  return cudaGetDriverEntryPointByVersion(name, out, 0, flags, status);
}
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, intptr_t *handle) { return nvmlDeviceGetHandleByIndex_v2(current(), handle); }
int nvmlDeviceGetComputeRunningProcesses(intptr_t h, unsigned *n, void *out) { *n = 0; return 0; }
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType) UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV)

// ---- Counters ----

// An operator uses these bytes. The result is the error that a card would give, if any.
const char *torchcuda_touch(const void *p, size_t n) {
  static __thread int has_handle;
  const char *outside = getenv("TORCHCUDA_OUTSIDE_MIB");
  if (outside && !has_handle && !(has_handle = reserve(current(), strtoull(outside, 0, 10) * MIB)))
    return "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`";
  Region region = find(p, 0);
  *(region.start && region.kind == DEVICE ? &count.near : &count.far) += n;
  if (region.kind == MANAGED && !region.prefers_host && free_bytes(region.card) < 2 * MIB)
    return "CUDA error: an illegal memory access was encountered (torchcuda: no room to page managed memory in)";
  return 0;
}
void torchcuda_copy(const void *to, const void *from, size_t n, int waits) {
  if (is_on_card(to) != is_on_card(from)) count.copied += n;
  count.waits += waits;
  const char *speed = getenv("TORCHCUDA_BUS_MIB_S");
  if (speed && is_on_card(to) != is_on_card(from)) usleep(n / atof(speed));
}
void *torchcuda_counts(void) { return &count; }

__attribute__((destructor)) static void report(void) {
  FILE *file = owner == getpid() && getenv("TORCHCUDA_REPORT") ? fopen(getenv("TORCHCUDA_REPORT"), "a") : 0;
  if (!file) return;
  fprintf(file, "{\"pid\": %d, \"peak_mib\": %lu, \"managed_mib\": %lu, \"pinned_mib\": %lu, \"requests\": %lu, \"refusals\": %lu, "
          "\"waits\": %lu, \"copied_mib\": %lu, \"near_mib\": %lu, \"far_mib\": %lu}\n", owner, count.peak[DEVICE] / MIB,
          count.peak[MANAGED] / MIB, count.peak[PINNED] / MIB, count.requests, count.refusals, count.waits,
          count.copied / MIB, count.near / MIB, count.far / MIB);
  fclose(file);
}
