/* A stand-in for libcuda.so.1 whose fastest GPU is the last, so it numbers them in reverse. */
#include "config.h"

int cuInit(unsigned flags) { return fault("cuda", __func__, -1); }
int cuDeviceGetCount(int *count) { *count = number(-1, "count", 4); return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = number(-1, "count", 4) - 1 - ordinal; return 0; }

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    const unsigned char bytes[16] = {0xab, 0, 0, device, 0, 0, 0x40, 0, 0x80};
    memcpy(uuid, bytes, sizeof bytes);
    return 0;
}
