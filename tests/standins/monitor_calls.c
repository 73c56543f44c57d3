/* The further calls that nvitop makes, so that the benchmark does not time its handling of missing ones. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#define ZERO(name, type) nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *value) { *value = 0; return NVML_SUCCESS; }
#define ZEROS(name, type) nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *one, type *two) { *one = *two = 0; return NVML_SUCCESS; }

ZERO(FanSpeed, unsigned)
ZERO(PowerManagementLimit, unsigned)
ZERO(DisplayActive, nvmlEnableState_t)
ZERO(DisplayMode, nvmlEnableState_t)
ZERO(PersistenceMode, nvmlEnableState_t)
ZERO(PerformanceState, nvmlPstates_t)
ZERO(ComputeMode, nvmlComputeMode_t)
ZEROS(EncoderUtilization, unsigned)
ZEROS(DecoderUtilization, unsigned)
ZEROS(CudaComputeCapability, int)
ZEROS(DriverModel_v2, nvmlDriverModel_t)

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t counter, unsigned long long *count) {
    *count = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    *count = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count, unsigned long long since) {
    *count = 0;
    return samples ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}
