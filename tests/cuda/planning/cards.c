#include "cards.h"

#include <stdio.h>

typedef struct card {
    int version, multiprocessors, shared_memory, l2_cache;
    dpt_descriptor descriptor;
} card;

/* Like an A100, an H100, a B200 and an RTX 5090. */
static card cards[CARDS] = {{800, 108, 166912, 40 << 20, NULL},
                            {900, 132, 232448, 50 << 20, NULL},
                            {1000, 148, 232448, 126 << 20, NULL},
                            {1200, 170, 101376, 96 << 20, NULL}};

/* cuDNN does not document the schema; these fields were found to work. */
int describe_cards(void **state) {
    (void)state;
    for (card *card = cards; card < cards + CARDS; card++) {
        char json[1024];
        const int length = snprintf(
            json, sizeof json,
            "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"maxSharedMemoryPerBlockOptin\":%d,"
            "\"l2CacheSize\":%d,\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,"
            "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
            "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"regsPerBlock\":65536,"
            "\"totalGlobalMem\":85000000000,\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,"
            "\"maxBlockSize\":[1024,1024,64],\"maxGridSize\":[2147483647,65535,65535],"
            "\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,"
            "\"driverVer\":13000,\"deviceName\":\"described\"}",
            card->version, card->multiprocessors, card->shared_memory, card->l2_cache);
        const dpt_attribute text = {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                    length + 1, json};
        if (dpt_cudnn_check(dpt_descriptor_build(&card->descriptor,
                                                 CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &text, 1),
                            "describing a card") != DPT_OK) {
            fprintf(stderr, "%s\n", dpt_error_message());
            return -1;
        }
    }
    return 0;
}

int release_cards(void **state) {
    (void)state;
    for (card *card = cards; card < cards + CARDS; card++) {
        dpt_descriptor_release(&card->descriptor);
    }
    return 0;
}

dpt_engine_card described(int card) {
    return (dpt_engine_card){.description = cards[card].descriptor};
}

int architecture_of(int card) {
    return cards[card].version / 10;
}
