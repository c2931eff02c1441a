#include "backend/devices.h"

#include <stdlib.h>
#include <string.h>

#include "backend/plugin_load.h"

static dpt_device *card;

dpt_device *dpt_device_card(void) {
    return card;
}

/* Card `index` or, if that is negative, the one for this rank. */
static dpt_status open_card(long index, int local_rank, dpt_device **device) {
    if (card && index < 0) {
        *device = card;
        return DPT_OK;
    }
    const dpt_plugin *plugin = NULL;
    int count = 0;
    DPT_TRY(dpt_plugin_load(&plugin));
    DPT_TRY(plugin->count_cards(&count));
    DPT_REQUIRE(index < count, "this host has %d GPU%s, numbered from 0", count,
                count == 1 ? "" : "s");
    DPT_TRY(plugin->open_card(index < 0 ? local_rank % count : (int)index, device));
    const char *pool = getenv("DPTLUA_POOL");
    if (!card) {
        (*device)->is_uncached = pool && strcmp(pool, "exact") == 0;
    }
    card = *device;
    return DPT_OK;
}

/* The N of "cuda:N", -1 for "cuda", and below that for anything else. */
static long card_index(const char *name) {
    static const char prefix[] = "cuda:";
    if (strcmp(name, "cuda") == 0) {
        return -1;
    }
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return -2;
    }
    const char *digits = name + strlen(prefix);
    return *digits && !digits[strspn(digits, "0123456789")] ? strtol(digits, NULL, 10) : -2;
}

bool dpt_device_is_name(const char *name) {
    return strcmp(name, "cpu") == 0 || strcmp(name, "auto") == 0 || card_index(name) >= -1;
}

dpt_status dpt_device_find(const char *name, int local_rank, dpt_device **device) {
    DPT_REQUIRE(dpt_device_is_name(name),
                "unknown device \"%s\"; use \"cpu\", \"cuda\", \"cuda:N\" or \"auto\"", name);
    *device = card && strcmp(name, card->name) == 0 ? card : dpt_device_cpu();
    if (strcmp(name, (*device)->name) == 0) {
        return DPT_OK;
    }
    if (strcmp(name, "auto") == 0) {
        *device = open_card(-1, local_rank, device) == DPT_OK ? card : dpt_device_cpu();
        return DPT_OK;
    }
    const long index = card_index(name);
    const dpt_status status = open_card(index, local_rank, device);
    return status == DPT_OK
               ? DPT_OK
               : DPT_FAIL(status, "device \"%s\" is not available: %s", name, dpt_error_message());
}

void dpt_device_close_card(void) {
    const dpt_plugin *plugin = NULL;
    if (card && dpt_plugin_load(&plugin) == DPT_OK) {
        plugin->close_card();
        card = NULL;
    }
}
