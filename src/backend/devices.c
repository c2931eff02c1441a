#include "backend/devices.h"

#include <stdlib.h>
#include <string.h>

#include "backend/plugin_load.h"

enum { ANY_CARD = -1, NOT_A_CARD = -2 };

static dpt_device *card;

dpt_device *dpt_device_card(void) {
    return card;
}

static const char *pool_setting(void) {
    const char *setting = getenv("DPTLUA_POOL");
    return setting ? setting : "";
}

/* Card `index` or, for ANY_CARD, the one for this rank. */
static dpt_status open_card(long index, int local_rank, dpt_device **device) {
    if (card && index == ANY_CARD) {
        *device = card;
        return DPT_OK;
    }
    const dpt_plugin *plugin = NULL;
    int count = 0;
    DPT_TRY(dpt_plugin_load(&plugin));
    DPT_TRY(plugin->count_cards(&count));
    DPT_REQUIRE(index < count, "this host has %d GPU%s, numbered from 0", count,
                count == 1 ? "" : "s");
    DPT_TRY(plugin->open_card(index == ANY_CARD ? local_rank % count : (int)index, device));
    if (!card) {
        (*device)->is_uncached = *pool_setting() != 0;
    }
    card = *device;
    return DPT_OK;
}

/* The N of "cuda:N", or ANY_CARD for "cuda". */
static long card_index(const char *name) {
    static const char prefix[] = "cuda:";
    if (strcmp(name, "cuda") == 0) {
        return ANY_CARD;
    }
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return NOT_A_CARD;
    }
    const char *digits = name + strlen(prefix);
    return *digits && !digits[strspn(digits, "0123456789")] ? strtol(digits, NULL, 10) : NOT_A_CARD;
}

bool dpt_device_is_name(const char *name) {
    return strcmp(name, "cpu") == 0 || strcmp(name, "auto") == 0 || card_index(name) != NOT_A_CARD;
}

dpt_status dpt_device_find(const char *name, int local_rank, dpt_device **device) {
    DPT_REQUIRE(dpt_device_is_name(name),
                "unknown device \"%s\"; use \"cpu\", \"cuda\", \"cuda:N\" or \"auto\"", name);
    *device = card && strcmp(name, card->name) == 0 ? card : dpt_device_cpu();
    if (strcmp(name, (*device)->name) == 0) {
        return DPT_OK;
    }
    /* Here, since "auto" takes any failure to open a card for a reason to use the CPU. */
    DPT_REQUIRE(!*pool_setting() || strcmp(pool_setting(), "exact") == 0,
                "DPTLUA_POOL must be exact or unset, not \"%s\"", pool_setting());
    if (strcmp(name, "auto") == 0) {
        *device = open_card(ANY_CARD, local_rank, device) == DPT_OK ? card : dpt_device_cpu();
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
