/* Two libraries that Wine lacks, built as one DLL and copied under both names.
 *
 * nvml.dll: as many idle 8 GiB cards as STAND_IN_CARDS says. Without that variable there is no driver.
 * bcryptprimitives.dll: the one call that extensions written in Rust need. Wine 8.0 does not have it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __declspec(dllexport) int
enum { OK, NOT_FOUND = 6, NO_LIBRARY = 12 };

EXPORT nvmlInitWithFlags(unsigned flags) { return getenv("STAND_IN_CARDS") ? OK : NO_LIBRARY; }
EXPORT nvmlDeviceGetCount_v2(unsigned *count) { *count = atoi(getenv("STAND_IN_CARDS")); return OK; }
EXPORT nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *card) { *card = index + 1; return OK; }
EXPORT nvmlDeviceGetName(size_t card, char *name, unsigned size) { strcpy(name, "Stand-in"); return OK; }

EXPORT nvmlDeviceGetUUID(size_t card, char *uuid, unsigned size) {
  snprintf(uuid, size, "GPU-%u", (unsigned)card);
  return OK;
}

EXPORT nvmlDeviceGetHandleByUUID(const char *uuid, size_t *card) {
  *card = atoi(uuid + strlen("GPU-"));
  return *card ? OK : NOT_FOUND;
}

EXPORT nvmlDeviceGetMemoryInfo(size_t card, unsigned long long total_free_used[3]) {
  total_free_used[0] = total_free_used[1] = 8ULL << 30;
  total_free_used[2] = 0;
  return OK;
}

unsigned char SystemFunction036(void *buffer, unsigned long size); /* RtlGenRandom */
EXPORT ProcessPrng(void *buffer, size_t size) { return SystemFunction036(buffer, size); }
