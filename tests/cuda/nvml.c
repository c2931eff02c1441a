/* Stands in for NVML. A card is as busy as the number of its bus, and has 3 MiB in use. */
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum { SUCCESS = 0, UNINITIALIZED = 1, HEXADECIMAL = 16 };

static int state = UNINITIALIZED;
static unsigned bus;

/* NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's. */
EXPORTED int nvmlInit_v2(void) {
    state = SUCCESS;
    return state;
}

EXPORTED int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, unsigned **card) {
    bus = (unsigned)strtoul(bus_id + strlen("0000:"), NULL, HEXADECIMAL);
    *card = &bus;
    return state;
}

/* Of the processors, and of the memory. */
EXPORTED int nvmlDeviceGetUtilizationRates(const unsigned *card, unsigned rates[2]) {
    rates[0] = *card;
    rates[1] = 0;
    return state;
}

/* Total, free and used. */
EXPORTED int nvmlDeviceGetMemoryInfo(const unsigned *card, unsigned long long bytes[3]) {
    (void)card;
    bytes[0] = 8 << 20;
    bytes[1] = 5 << 20;
    bytes[2] = 3 << 20;
    return state;
}
/* NOLINTEND(readability-identifier-naming) */
