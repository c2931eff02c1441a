/* How busy a card is, as NVIDIA's management library tells it. */
#ifndef DPT_BACKEND_CARD_USAGE_H
#define DPT_BACKEND_CARD_USAGE_H

#include "core/device.h"

typedef struct dpt_card_usage {
    double busy_percent; /* of the driver's last sampling period */
    double used_bytes;   /* by all processes */
} dpt_card_usage;

/* False where NVML does not load, or cannot tell. */
bool dpt_card_usage_read(const dpt_device *card, dpt_card_usage *usage);

#endif
