/* A stand-in for libnvidia-ml.so.1, with the signatures and structs of NVIDIA's own nvml.h.
 * With -DOLD_DRIVER it lacks the functions that came after driver 470. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "config.h"

#define MOST 16
#define SLOTS 7

struct nvmlDevice_st { int gpu, instance; };
struct nvmlGpmSample_st { int gpu, instance; double time; };

static struct nvmlDevice_st devices[MOST][SLOTS + 1];
static int started;

#define ENTER(gpu) do { int code = fault("nvml", __func__, gpu); if (code) return code; \
    if (!started) return NVML_ERROR_UNINITIALIZED; } while (0)
#define ON_GPU ENTER(device->gpu); if (device->instance >= 0) return NVML_ERROR_INVALID_ARGUMENT
#define VALUE(key, otherwise) number(device->gpu, key, otherwise)

/* Like a device cgroup, STANDIN_ALLOWED (as in 2,3) hides the other GPUs and numbers these from 0. */
static int physical(unsigned index) {
    const char *allowed = getenv("STANDIN_ALLOWED");
    if (!allowed) return index < number(-1, "count", 4) ? (int)index : -1;
    return 2 * index < strlen(allowed) ? allowed[2 * index] - '0' : -1;
}

static nvmlDevice_t handle(int gpu, int instance) {
    devices[gpu][instance + 1] = (struct nvmlDevice_st){gpu, instance};
    return &devices[gpu][instance + 1];
}

/* A counter that stood at `<key>_start` at the time `epoch`, and wraps at `<key>_wrap`. */
static unsigned long long counter(int gpu, const char *key, double per_second) {
    char name[64];
    snprintf(name, sizeof name, "%s_start", key);
    unsigned long long count = number(gpu, name, 1e12) + per_second * (seconds() - number(gpu, "epoch", 0));
    snprintf(name, sizeof name, "%s_wrap", key);
    unsigned long long wrap = number(gpu, name, 0);
    return wrap ? count % wrap : count;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    int code = fault("none", "nvmlInit", -1);
    started = !code;
    return code;
}
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "570.1.2");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    ENTER(-1);
    for (*count = 0; physical(*count) >= 0; ++*count) {}
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (physical(index) < 0) return NVML_ERROR_INVALID_ARGUMENT;
    ENTER(physical(index));
    *device = handle(physical(index), -1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    ENTER(device->gpu);
    make_uuid(uuid, length, device->gpu, device->instance);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    ENTER(device->gpu);
    const char *text = setting(device->gpu, "name");
    if (!text) text = "NVIDIA H100 80GB HBM3";
    snprintf(name, length, "%.*s%s", (int)strcspn(text, "\n"), text, device->instance < 0 ? "" : " MIG 2g.20gb");
    return NVML_SUCCESS;
}

#define SIMPLE(function, type, value) \
    nvmlReturn_t function(nvmlDevice_t device, type *out) { ON_GPU; *out = (value); return NVML_SUCCESS; }

SIMPLE(nvmlDeviceGetMinorNumber, unsigned, VALUE("minor", device->gpu))
SIMPLE(nvmlDeviceGetEnforcedPowerLimit, unsigned, 700000)
SIMPLE(nvmlDeviceGetPowerUsage, unsigned, 1000 * VALUE("watts", 300))
SIMPLE(nvmlDeviceGetTotalEnergyConsumption, unsigned long long,
       counter(device->gpu, "energy", 1000 * VALUE("counted_watts", VALUE("watts", 300))))
SIMPLE(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, VALUE("throttle", 0))
SIMPLE(nvmlDeviceGetMaxMigDeviceCount, unsigned, SLOTS)
SIMPLE(nvmlDeviceGetPciInfo_v3, nvmlPciInfo_t, ((nvmlPciInfo_t){.bus = 0x10 + device->gpu}))

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    ON_GPU;
    if (VALUE("mig", 0)) return NVML_ERROR_NOT_SUPPORTED;
    *rates = (nvmlUtilization_t){.gpu = VALUE("util", 90), .memory = VALUE("mem_util", 30)};
    return NVML_SUCCESS;
}

#define GIB (1ULL << 30)
#define TOTAL (device->instance < 0 ? 80 * GIB : 20 * GIB)
#define USED ((unsigned long long)(VALUE("used_gib", 10) * GIB))
#define RESERVED (GIB / 2)

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER(device->gpu);
    *memory = (nvmlMemory_t){.total = TOTAL, .free = TOTAL - USED - RESERVED, .used = USED + RESERVED};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
    ON_GPU;
    *celsius = 61;
    return sensor == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    ON_GPU;
    *mhz = type == NVML_CLOCK_SM ? 1755 : type == NVML_CLOCK_MEM ? 2619 : 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    ON_GPU;
    *mhz = type == NVML_CLOCK_SM ? 1980 : 1;
    return NVML_SUCCESS;
}

#define PCIE(is_tx) ((is_tx) ? 1e8 : VALUE("pcie_rx", 3e9))

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t which, unsigned *kib_s) {
    ON_GPU;
    usleep(20000);
    *kib_s = PCIE(which == NVML_PCIE_UTIL_TX_BYTES) / 1024;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ON_GPU;
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        unsigned id = field->fieldId;
        double links = field->scopeId == 0xFFFFFFFF ? 1 : 1.0 / 18;
        field->nvmlReturn = NVML_SUCCESS;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        if (id == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX || id == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX)
            field->value.ullVal = counter(device->gpu, "nvlink", links * (id == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX ? 5e10 : 7e10) / 1024);
        else if (id == NVML_FI_DEV_ECC_DBE_VOL_TOTAL)
            field->value.ullVal = VALUE("ecc", 0);
#ifndef OLD_DRIVER
        else if (id == NVML_FI_DEV_PCIE_COUNT_TX_BYTES || id == NVML_FI_DEV_PCIE_COUNT_RX_BYTES)
            field->value.ullVal = counter(device->gpu, "pcie", PCIE(id == NVML_FI_DEV_PCIE_COUNT_TX_BYTES));
#endif
        else
            field->nvmlReturn = NVML_ERROR_INVALID_ARGUMENT;
    }
    return NVML_SUCCESS;
}

/* `processes` holds pairs of process id and MiB; `padding` lengthens each record, as one driver did. */
static nvmlReturn_t list_processes(nvmlDevice_t device, unsigned *count, void *records) {
    const char *text = setting(device->gpu, "processes");
    size_t stride = sizeof(nvmlProcessInfo_v2_t) + VALUE("padding", 0);
    unsigned found = 0, pid, mib;
    for (int length; text && *text != '\n' && sscanf(text, "%u:%u%n", &pid, &mib, &length) == 2; text += length, found++)
        if (found < *count)
            *(nvmlProcessInfo_v2_t *)((char *)records + found * stride) = (nvmlProcessInfo_v2_t){pid, (unsigned long long)mib << 20, ~0U, ~0U};
    nvmlReturn_t code = found > *count ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
    *count = found;
    return code;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *infos) {
    ENTER(device->gpu);
    return list_processes(device, count, infos);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ON_GPU;
    *current = *pending = VALUE("mig", 0) > 0;
    return NVML_SUCCESS;
}

/* Instances take every other slot, and their ids count from 3, so neither can pass for the other. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *instance) {
    ON_GPU;
    if (slot % 2 || slot / 2 >= VALUE("mig", 0)) return NVML_ERROR_NOT_FOUND;
    *instance = handle(device->gpu, slot / 2);
    return NVML_SUCCESS;
}

#define OF_INSTANCE(function, type, value) nvmlReturn_t function(nvmlDevice_t device, type *out) { \
    ENTER(device->gpu); *out = (value); return device->instance < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS; }

OF_INSTANCE(nvmlDeviceGetGpuInstanceId, unsigned, 3 + device->instance)
OF_INSTANCE(nvmlDeviceGetComputeInstanceId, unsigned, 0)
OF_INSTANCE(nvmlDeviceGetAttributes_v2, nvmlDeviceAttributes_t, ((nvmlDeviceAttributes_t){.gpuInstanceSliceCount = 2}))

static int registered[MOST];

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    *set = (nvmlEventSet_t)registered;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
    ON_GPU;
    registered[device->gpu] = (types & nvmlEventTypeXidCriticalError) != 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeout_ms) {
    ENTER(-1);
    for (int gpu = 0; gpu < MOST; gpu++)
        if (registered[gpu] && number(gpu, "xid", 0)) {
            registered[gpu] = 0;
            *data = (nvmlEventData_t){handle(gpu, -1), nvmlEventTypeXidCriticalError, number(gpu, "xid", 0), ~0U, ~0U};
            return NVML_SUCCESS;
        }
    usleep(1000 * timeout_ms);
    return NVML_ERROR_TIMEOUT;
}

#ifndef OLD_DRIVER
SIMPLE(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, VALUE("throttle", 0))

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER(device->gpu);
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *memory = (nvmlMemory_v2_t){nvmlMemory_v2, TOTAL, RESERVED, TOTAL - USED - RESERVED, USED};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature) {
    ON_GPU;
    temperature->temperature = 61;
    return temperature->version == nvmlTemperature_v1 ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    ENTER(device->gpu);
    return list_processes(device, count, infos);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    ON_GPU;
    support->isSupportedDevice = VALUE("gpm", 1);
    return support->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = calloc(1, sizeof **sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    ON_GPU;
    *sample = (struct nvmlGpmSample_st){device->gpu, -1, seconds()};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned id, nvmlGpmSample_t sample) {
    ON_GPU;
    *sample = (struct nvmlGpmSample_st){device->gpu, id - 3, seconds()};
    return id >= 3 && id - 3 < VALUE("mig", 0) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    int gpu = request->sample2->gpu, instance = request->sample2->instance;
    ENTER(gpu);
    if (request->version != NVML_GPM_METRICS_GET_VERSION || request->sample1->gpu != gpu) return NVML_ERROR_INVALID_ARGUMENT;
    if (!request->sample1->time || request->sample2->time - request->sample1->time <= 0.1) {
        note("misuse: GPM samples are out of order or too close");
        return NVML_ERROR_UNKNOWN;
    }
    for (nvmlGpmMetric_t *metric = request->metrics; metric < request->metrics + request->numMetrics; metric++) {
        metric->nvmlReturn = NVML_SUCCESS;
        switch (metric->metricId) {
        case NVML_GPM_METRIC_GRAPHICS_UTIL: metric->value = 88; break;
        case NVML_GPM_METRIC_SM_UTIL: metric->value = numbered(gpu, "sm_of_instance", instance, number(gpu, "sm", 60)); break;
        case NVML_GPM_METRIC_SM_OCCUPANCY: metric->value = 25; break;
        case NVML_GPM_METRIC_ANY_TENSOR_UTIL: metric->value = 35; break;
        case NVML_GPM_METRIC_DRAM_BW_UTIL: metric->value = 45; break;
        case NVML_GPM_METRIC_FP64_UTIL: metric->value = 1; break;
        case NVML_GPM_METRIC_FP32_UTIL: metric->value = 7; break;
        case NVML_GPM_METRIC_FP16_UTIL: metric->value = 3; break;
        case NVML_GPM_METRIC_PCIE_TX_PER_SEC: metric->value = 100; break;
        case NVML_GPM_METRIC_PCIE_RX_PER_SEC: metric->value = 2000; break;
        case NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC: metric->value = 40000; break;
        case NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC: metric->value = 60000; break;
        case NVML_GPM_METRIC_C2C_TOTAL_TX_PER_SEC:
        case NVML_GPM_METRIC_C2C_TOTAL_RX_PER_SEC:
            metric->value = metric->metricId == NVML_GPM_METRIC_C2C_TOTAL_TX_PER_SEC ? 500 : 900;
            if (number(gpu, "c2c", 0) < 0) return NVML_ERROR_INVALID_ARGUMENT;
            if (number(gpu, "c2c", 0)) break;
            /* fall through */
        default: metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
        }
    }
    return NVML_SUCCESS;
}
#endif
