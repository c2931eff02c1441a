/* NVML comes with the driver and not with the toolkit, so it is opened at run time. */
#include "backend/card_usage.h"

#include <dlfcn.h>

/* As in nvml.h, whose functions return 0 for success. */
typedef struct nvml_rates {
    unsigned gpu, memory;
} nvml_rates;

typedef struct nvml_memory {
    unsigned long long total, free, used;
} nvml_memory;

static struct {
    bool was_tried;
    int (*find)(const char *bus_id, void **card);
    int (*read_rates)(void *card, nvml_rates *rates);
    int (*read_memory)(void *card, nvml_memory *memory);
} nvml;

static void open_nvml(void) {
    nvml.was_tried = true;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*start)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;
    if (start && start() == 0) {
        nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
        nvml.read_rates = dlsym(library, "nvmlDeviceGetUtilizationRates");
        nvml.read_memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    }
}

bool dpt_card_usage_read(const dpt_device *card, dpt_card_usage *usage) {
    if (!nvml.was_tried) {
        open_nvml();
    }
    void *handle = NULL;
    nvml_rates rates = {0};
    nvml_memory memory = {0};
    const bool is_known = nvml.find && nvml.read_rates && nvml.read_memory &&
                          nvml.find(card->address, &handle) == 0 &&
                          nvml.read_rates(handle, &rates) == 0 &&
                          nvml.read_memory(handle, &memory) == 0;
    *usage = (dpt_card_usage){rates.gpu, (double)memory.used};
    return is_known;
}
